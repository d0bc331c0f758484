/** IDX, the format of MNIST: two zero bytes, a type, a number of axes, their sizes, and big-endian values. */
import { InputError } from "../../shared/errors";
import { MAX_DEPTH } from "../limits";
import { type Chunks, damaged, withReader } from "./bytes";
import { type Encoding, type Precision, readValues, type Tensor } from "./tensor";

const TYPES: Record<number, Omit<Encoding, "littleEndian"> | undefined> = {
  0x08: { kind: "uint", bytes: 1 },
  0x09: { kind: "int", bytes: 1 },
  0x0b: { kind: "int", bytes: 2 },
  0x0c: { kind: "int", bytes: 4 },
  0x0d: { kind: "float", bytes: 4 },
  0x0e: { kind: "float", bytes: 8 },
};

export function readIdx(chunks: Chunks, where: string, precision: Precision): Promise<Tensor> {
  return withReader(chunks, async (reader) => {
    const [first, second, code, axes] = await reader.read(4);
    const type = TYPES[code];
    if (first !== 0 || second !== 0 || !type || !(axes >= 1 && axes <= MAX_DEPTH)) {
      throw new InputError(`${where}: this is not an IDX file. Check the path and the source's type.`);
    }
    const sizes = await reader.read(4 * axes);
    if (sizes.length < 4 * axes) throw damaged(where, "it ends in its header");
    const shape = Array.from({ length: axes }, (_, axis) => sizes.readUInt32BE(4 * axis));
    const values = await readValues(reader, { where, shape }, { ...type, littleEndian: false }, precision);
    return { where, shape, values };
  });
}
