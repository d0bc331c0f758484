/** Dense layers, which work on their [out, in] weights where they lie and store no weight gradient under SGD. */
import { dots, multiply } from "../../shared/kernels/matrix";
import { offsets, type Ref, type Step } from "../../shared/kernels/program";
import type { Activation, Builder, Emitted } from "./builder";
import type { Planned } from "./plan";

/** The sizes of y = x·weightsᵀ. */
export interface Linear {
  rows: number;
  inner: number;
  outputs: number;
}

/** out = dy·weights */
export function inputGradient({ rows, inner, outputs }: Linear, dy: Ref, weights: Ref, out: Ref): Step {
  const outRows = offsets([rows, inner]);
  return multiply({
    width: inner,
    aRows: offsets([rows, outputs]),
    aInner: offsets([outputs, 1]),
    bInner: offsets([outputs, inner]),
    outRows,
    baseRows: outRows,
    out,
    base: undefined,
    factor: undefined,
    a: dy,
    b: weights,
  });
}

/** Applies the gradient dyᵀ·x to the tensor `name`, which nothing may read afterwards. */
export function learnWeights(build: Builder, name: string, { rows, inner, outputs }: Linear, dy: Ref, x: Ref): void {
  const outRows = offsets([outputs, inner]);
  build.once(
    multiply({
      width: inner,
      aRows: offsets([outputs, 1]),
      aInner: offsets([rows, outputs]),
      bInner: offsets([rows, inner]),
      outRows,
      baseRows: outRows,
      ...build.update(name),
      a: dy,
      b: x,
    }),
  );
}

/** out = base + factor·(the sum of the rows of `x`), as a product with ones. */
export function sumRows(
  build: Builder,
  rows: number,
  width: number,
  x: Ref,
  into: ReturnType<Builder["update"]>,
): Step {
  const origin = offsets();
  return multiply({
    width,
    aRows: origin,
    aInner: offsets([rows, 0]),
    bInner: offsets([rows, width]),
    outRows: origin,
    baseRows: origin,
    ...into,
    a: build.filled(1, 1),
    b: x,
  });
}

export function dense(build: Builder, layer: Planned<"dense">, input: Activation): Emitted {
  const linear = { rows: build.rows, inner: layer.input[0], outputs: layer.units };
  const weights = build.weights(`${layer.name}.weight`);
  const bias = layer.bias ? build.weights(`${layer.name}.bias`) : undefined;
  const output = build.batchOf(layer.output);
  build.once(dots({ ...linear, baseStride: 0, out: output, base: bias, x: input.at, weights }));
  return {
    output,
    backward(dy) {
      const dx = input.learned ? build.batchOf(layer.input) : undefined;
      if (dx) build.once(inputGradient(linear, dy, weights, dx));
      learnWeights(build, `${layer.name}.weight`, linear, dy, input.at);
      if (bias) build.once(sumRows(build, build.rows, layer.units, dy, build.update(`${layer.name}.bias`)));
      return dx;
    },
  };
}
