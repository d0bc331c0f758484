/** Convolutions, as matrix products whose tables of offsets walk the image, so that no unfolded copy is made. */
import { copyRows, fill } from "../../shared/kernels/elementwise";
import { addSparseProduct, multiply, transpose } from "../../shared/kernels/matrix";
import { offsets, shift, type Ref, type Step } from "../../shared/kernels/program";
import type { Activation, Builder, Emitted } from "./builder";
import { sumRows } from "./dense";
import type { Planned } from "./plan";

type Conv = Planned<"conv">;

interface Geometry {
  channels: number;
  /** Floats in a line of the padded image, and in all of it. */
  line: number;
  paddedSize: number;
  /** Floats in one filter. */
  patchSize: number;
  /** Where each output pixel's patch starts in the padded image. */
  corners: Int32Array;
  /** Where a patch's elements lie from its corner, in the order of PyTorch's weights. */
  patch: Int32Array;
  /** Where each pixel starts in the output. */
  pixels: Int32Array;
}

function geometryOf({ input: [channels, height, width], output, filters, kernel, stride, padding }: Conv): Geometry {
  const line = (width + 2 * padding) * channels;
  return {
    channels,
    line,
    paddedSize: (height + 2 * padding) * line,
    patchSize: channels * kernel * kernel,
    corners: offsets([output[1], stride * line], [output[2], stride * channels]),
    patch: offsets([channels, 1], [kernel, line], [kernel, channels]),
    pixels: offsets([output[1] * output[2], filters]),
  };
}

function pad(build: Builder, { input, padding }: Conv, { channels, line, paddedSize }: Geometry, x: Ref): Ref {
  if (padding === 0) return x;
  const padded = build.batchOf([paddedSize]);
  const width = input[2] * channels;
  const out = shift(padded, padding * (line + channels));
  build.perExample(
    fill({ count: paddedSize, value: 0, out: padded }),
    copyRows({ rows: input[1], width, outStride: line, xStride: width, out, x }),
  );
  return padded;
}

function unpad(build: Builder, { input, padding }: Conv, { channels, line }: Geometry, padded: Ref): Ref {
  if (padding === 0) return padded;
  const out = build.batchOf(input);
  const width = input[2] * channels;
  const x = shift(padded, padding * (line + channels));
  build.perExample(copyRows({ rows: input[1], width, outStride: width, xStride: line, out, x }));
  return out;
}

/** Transposes each filter, between PyTorch's [channel, tap] and the [tap, channel] of images. */
function transposeFilters(filters: number, rows: number, columns: number, out: Ref, x: Ref): Step[] {
  return Array.from({ length: filters }, (_, filter) => {
    const at = filter * rows * columns;
    return transpose({ rows, columns, out: shift(out, at), x: shift(x, at) });
  });
}

function learnDensely(build: Builder, { name, filters }: Conv, geometry: Geometry, dy: Ref, padded: Ref): void {
  const { patchSize, corners, patch, pixels } = geometry;
  const sum = build.filled(patchSize * filters, 0);
  const outRows = offsets([patchSize, filters]);
  const tables = { aRows: patch, aInner: corners, bInner: pixels, outRows, baseRows: outRows };
  build.perExample(multiply({ width: filters, ...tables, out: sum, base: sum, factor: undefined, a: padded, b: dy }));
  const gradient = build.floats(patchSize * filters);
  build.atClosing(transpose({ rows: patchSize, columns: filters, out: gradient, x: sum }));
  build.learn(`${name}.weight`, gradient);
}

function learnSparsely(
  build: Builder,
  { name, filters, kernel }: Conv,
  geometry: Geometry,
  dy: Ref,
  padded: Ref,
): void {
  const { channels, line, patchSize, corners } = geometry;
  const sum = build.filled(patchSize * filters, 0);
  const byFilter = build.batchOf([filters, corners.length]);
  build.perExample(
    transpose({ rows: corners.length, columns: filters, out: byFilter, x: dy }),
    addSparseProduct({
      width: kernel * channels,
      bInner: corners,
      bPieces: offsets([kernel, line]),
      outRows: offsets([filters, patchSize]),
      outPieces: offsets([kernel, kernel * channels]),
      out: sum,
      a: byFilter,
      b: padded,
    }),
  );
  const gradient = build.floats(patchSize * filters);
  build.atClosing(...transposeFilters(filters, kernel * kernel, channels, gradient, sum));
  build.learn(`${name}.weight`, gradient);
}

/** Spreads each output pixel's gradient over its patch. */
function paddedGradient(build: Builder, layer: Conv, geometry: Geometry, dy: Ref, isSparse: boolean): Ref {
  const { name, filters, kernel } = layer;
  const { channels, line, paddedSize, patchSize, corners, pixels } = geometry;
  const byTap = build.floats(filters * patchSize);
  build.atOpening(...transposeFilters(filters, channels, kernel * kernel, byTap, build.weights(`${name}.weight`)));
  const out = build.batchOf([paddedSize]);
  const bInner = offsets([filters, patchSize]);
  build.perExample(fill({ count: paddedSize, value: 0, out }));
  if (isSparse) {
    const width = kernel * channels;
    const pieces = { bPieces: offsets([kernel, width]), outPieces: offsets([kernel, line]) };
    build.perExample(addSparseProduct({ width, bInner, outRows: corners, ...pieces, out, a: dy, b: byTap }));
    return out;
  }
  // Patches overlap, but no two pixels meet at the same tap.
  const tables = { aRows: pixels, aInner: offsets([filters, 1]), bInner, outRows: corners, baseRows: corners };
  for (const [tap, at] of offsets([kernel, line], [kernel, channels]).entries()) {
    const [base, b] = [shift(out, at), shift(byTap, tap * channels)];
    build.perExample(multiply({ width: channels, ...tables, out: base, base, factor: undefined, a: dy, b }));
  }
  return out;
}

/** `isPooled` says that max-pooling comes next, which leaves most of the gradient zero. */
export function conv(build: Builder, layer: Conv, input: Activation, isPooled: boolean): Emitted {
  const { name, filters, kernel } = layer;
  const geometry = geometryOf(layer);
  const { channels, patchSize, corners, patch, pixels } = geometry;
  const byElement = build.floats(patchSize * filters);
  build.atOpening(transpose({ rows: filters, columns: patchSize, out: byElement, x: build.weights(`${name}.weight`) }));
  const output = build.batchOf(layer.output);
  const padded = pad(build, layer, geometry, input.at);
  build.perExample(
    multiply({
      width: filters,
      aRows: corners,
      aInner: patch,
      bInner: offsets([patchSize, filters]),
      outRows: pixels,
      baseRows: offsets([pixels.length, 0]),
      out: output,
      base: layer.bias ? build.weights(`${name}.bias`) : undefined,
      factor: undefined,
      a: padded,
      b: byElement,
    }),
  );
  return {
    output,
    backward(dy) {
      // The sparse kernel runs along a line of the patch, which must be long enough to pay for finding the zeros.
      const isSparse = isPooled && kernel * channels >= 32;
      // Padding again is cheaper than keeping every example's copy.
      (isSparse ? learnSparsely : learnDensely)(build, layer, geometry, dy, pad(build, layer, geometry, input.at));
      if (layer.bias) {
        const sum = build.gradientSum(`${name}.bias`);
        build.perExample(sumRows(build, pixels.length, filters, dy, { out: sum, base: sum, factor: undefined }));
      }
      if (!input.learned) return undefined;
      return unpad(build, layer, geometry, paddedGradient(build, layer, geometry, dy, isSparse));
    },
  };
}
