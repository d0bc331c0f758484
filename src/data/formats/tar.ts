/** Tar archives of plain files with short names, read in one pass. */
import { ByteReader, type Chunks, damaged } from "./bytes";

const BLOCK = 512;

export async function* tarEntries(chunks: Chunks, where: string): AsyncGenerator<{ name: string; bytes: Buffer }> {
  const reader = new ByteReader(chunks);
  try {
    for (;;) {
      const header = await reader.read(BLOCK);
      if (header.length < BLOCK) throw damaged(where, "the archive has no end");
      if (header[0] === 0) return;
      const name = header.toString("utf8", 0, 100).split("\0")[0];
      const size = Number.parseInt(header.toString("latin1", 124, 136), 8);
      if (header.toString("latin1", 257, 262) !== "ustar" || !(size >= 0)) throw damaged(where, "it is not a tar file");
      const bytes = await reader.read(Math.ceil(size / BLOCK) * BLOCK);
      if (bytes.length < size) throw damaged(where, `it ends within ${name}`);
      yield { name, bytes: bytes.subarray(0, size) };
    }
  } finally {
    await reader.close();
  }
}
