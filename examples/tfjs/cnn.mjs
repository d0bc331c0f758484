/** A small convolutional network. `shape` is [height, width, channels]. */
export default function build({ tf, shape, outputs }) {
  return tf.sequential({
    layers: [
      tf.layers.conv2d({ inputShape: shape, filters: 8, kernelSize: 5, strides: 2, activation: "relu" }),
      tf.layers.maxPooling2d({ poolSize: 2 }),
      tf.layers.flatten(),
      tf.layers.dropout({ rate: 0.1 }),
      tf.layers.dense({ name: "head", units: outputs }),
    ],
  });
}

/** Cross-entropy with smoothed labels. Without this export, the loss is plain cross-entropy. */
export function loss({ tf, predictions, targets }) {
  return tf.losses.softmaxCrossEntropy(targets, predictions, undefined, 0.1);
}
