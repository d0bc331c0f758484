// Makes datasets/fashion-mnist-small: the first 600 training and 100 test images of each class, in their order.
// Usage: node scripts/make-fashion-mnist-small.mjs [FOLDER WITH THE FULL SET]
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";

const from = process.argv[2] ?? "/usr/share/datasets/fashion-mnist";
const to = new URL("../datasets/fashion-mnist-small/", import.meta.url);
const read = (file) => gunzipSync(readFileSync(join(from, file)));

function writeRows(file, rows, headerBytes, rowBytes) {
  const bytes = read(file);
  bytes.writeUInt32BE(rows.length, 4);
  const chosen = rows.map((row) => bytes.subarray(headerBytes + row * rowBytes, headerBytes + (row + 1) * rowBytes));
  writeFileSync(new URL(file, to), gzipSync(Buffer.concat([bytes.subarray(0, headerBytes), ...chosen]), { level: 9 }));
}

for (const [prefix, perClass] of Object.entries({ train: 600, t10k: 100 })) {
  const labels = read(`${prefix}-labels-idx1-ubyte.gz`).subarray(8);
  const seen = new Array(10).fill(0);
  const rows = [...labels.keys()].filter((row) => seen[labels[row]]++ < perClass);
  writeRows(`${prefix}-labels-idx1-ubyte.gz`, rows, 8, 1);
  writeRows(`${prefix}-images-idx3-ubyte.gz`, rows, 16, 28 * 28);
}
