/** PNG and JPEG images, as planes of bytes. */
import { MAX_FEATURES } from "../limits";

export interface Image {
  /** [1 or 3, height, width]. Transparency is dropped. */
  shape: number[];
  values: Uint8Array;
}

export type ImageDecoder = (bytes: Uint8Array) => Image;

/** The number of components in a JPEG's frame header, which the decoder does not pass on. */
function jpegComponents(bytes: Buffer): number {
  for (let at = 2; at + 9 < bytes.length; at += bytes[at + 1] === 0xff ? 1 : 2 + bytes.readUInt16BE(at + 2)) {
    if (bytes[at + 1] >= 0xc0 && bytes[at + 1] <= 0xc2) return bytes[at + 9];
  }
  return 3;
}

function planesOf(
  { width, height, data }: { width: number; height: number; data: Uint8Array },
  channels: number,
): Image {
  const pixels = width * height;
  const values = new Uint8Array(channels * pixels);
  for (let channel = 0; channel < channels; channel++) {
    for (let i = 0; i < pixels; i++) values[channel * pixels + i] = data[4 * i + channel];
  }
  return { shape: [channels, height, width], values };
}

/** The decoder throws a plain error on bytes that it cannot read. */
export async function loadImageDecoder(): Promise<ImageDecoder> {
  const [{ PNG }, { decode }] = await Promise.all([import("pngjs"), import("jpeg-js")]);
  return (given) => {
    const bytes = Buffer.from(given.buffer, given.byteOffset, given.length);
    if (bytes[0] === 0xff && bytes[1] === 0xd8) {
      const image = decode(bytes, { useTArray: true, tolerantDecoding: false, maxResolutionInMP: MAX_FEATURES / 1e6 });
      return planesOf(image, jpegComponents(bytes) === 1 ? 1 : 3);
    }
    if (bytes.toString("latin1", 1, 4) !== "PNG") throw new Error("it is neither PNG nor JPEG");
    if (bytes.readUInt32BE(16) * bytes.readUInt32BE(20) > MAX_FEATURES) {
      throw new Error(`it has more than ${MAX_FEATURES} pixels`);
    }
    const image = PNG.sync.read(bytes);
    return planesOf(image, image.color ? 3 : 1);
  };
}
