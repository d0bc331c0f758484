# ResNet-20 with group norm learns the shipped images. Add `--set engine=tfjs` to train it on TensorFlow.js.
seed: 1
clients: 10
rounds: 20
data:
  source: fashion-mnist-small
  partition: { type: dirichlet, alpha: 1 }
  normalize: true
model: resnet-20
local:
  epochs: 1
  batchSize: 16
  optimizer: { type: sgd, lr: 0.05, momentum: 0.5 }
algorithm: { type: fedavg, cohort: 4 }
evaluate: { every: 5 }
