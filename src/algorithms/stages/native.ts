/** The way to the C kernels in native/stages.h, which take float32 alone. */
import { activeRunner } from "../../shared/kernels";
import type { Vector } from "../../shared/vectors";

export { nativePass } from "../../shared/kernels/pass";

export function hasKernels(values: Vector): values is Float32Array {
  return values.BYTES_PER_ELEMENT === 4 && activeRunner() !== undefined;
}
