import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { zipSync } from "fflate";
import { datasetStatus, partitionSummary } from "../../src/data";
import { cacheFolder, obtain } from "../../src/data/download";
import { idxBytes, listener, load, refusal, scratch, upTo, write } from "./helpers";

const BODY = Buffer.alloc(300_000, "fedloom");
const environment = { ...process.env };
let answer;
let requests;
const server = createServer((request, response) => {
  requests.push(request.url);
  answer(response);
});

beforeAll(() => new Promise((resolve) => server.listen(0, "127.0.0.1", resolve)));
afterAll(() => {
  process.env = environment;
  server.closeAllConnections();
  return new Promise((resolve) => server.close(resolve));
});
// The mirror replaces every address, so no test can reach another host.
beforeEach(() => {
  process.env.FEDLOOM_MIRROR = `http://127.0.0.1:${server.address().port}/`;
  process.env.FEDLOOM_CACHE = mkdtempSync(join(scratch, "cache-"));
  delete process.env.FEDLOOM_OFFLINE;
  requests = [];
  answer = (response) => response.end(BODY);
});

function cached(name, file, content) {
  mkdirSync(cacheFolder(name), { recursive: true });
  writeFileSync(join(cacheFolder(name), file), content);
}

test("the shipped images are 600 and 100 of each class, and begin as Fashion-MNIST does", async () => {
  const loaded = await load({ source: "fashion-mnist-small", normalize: true }, 1);
  const { dataset } = loaded;
  expect(dataset).toMatchObject({ shape: [1, 28, 28], outputs: 10, divisor: 255, test: { rows: 1000 } });
  expect(partitionSummary(loaded, 1).sample[0].counts).toEqual(new Array(10).fill(600));
  expect([...dataset.train.y.subarray(0, 8)]).toEqual([9, 0, 0, 3, 0, 2, 7, 2]);
  // The full set's well-known statistics are 0.286 and 0.353.
  expect(dataset.normalize.mean[0]).toBeCloseTo(0.286, 2);
  expect(dataset.normalize.std[0]).toBeCloseTo(0.353, 2);
  expect([Object.keys(loaded.checksums), loaded.warnings]).toEqual([["fashion-mnist-small"], []]);
});

describe("a download", () => {
  const set = { name: "toy", address: "unused:", files: { "a.bin": createHash("md5").update(BODY).digest("hex") } };
  const stallAfterSome = (response, then = undefined) =>
    response.writeHead(200, { "content-length": BODY.length }).write(BODY.subarray(0, 1000), then);

  test("reports progress, fills the cache and is made once", async () => {
    const { heard, context } = listener();
    const folder = await obtain(set, context);
    await obtain(set, context);
    expect(readFileSync(join(folder, "a.bin")).equals(BODY)).toBe(true);
    expect([requests, readdirSync(folder), heard.warnings]).toEqual([["/toy/a.bin"], ["a.bin"], []]);
    expect(heard.progress.at(-1)).toEqual({ name: "toy/a.bin", bytes: BODY.length, totalBytes: BODY.length });
  });

  test.each([
    ["other content", (response) => response.end("<html>"), /wrong checksum/],
    ["a refusal", (response) => response.writeHead(404).end(), /answered 404/],
    [
      "a broken connection",
      (response) => stallAfterSome(response, () => response.destroy()),
      /could not be downloaded/,
    ],
  ])("that meets %s leaves nothing behind", async (_, respond, message) => {
    answer = respond;
    await expect(obtain(set, listener().context)).rejects.toMatchObject(refusal(message));
    expect(readdirSync(cacheFolder("toy"))).toEqual([]);
  });

  test("stops at an abort", async () => {
    answer = stallAfterSome;
    const stop = new AbortController();
    const context = { ...listener(1, stop.signal).context, download: () => stop.abort("stopped") };
    await expect(obtain(set, context)).rejects.toBe("stopped");
    expect(readdirSync(cacheFolder("toy"))).toEqual([]);
  });

  test("is not tried offline, and the message says what to fetch and where to put it", async () => {
    process.env.FEDLOOM_OFFLINE = "1";
    const { message } = await load({ source: "mnist" }, 1).catch((error) => error);
    expect(message).toContain(cacheFolder("mnist"));
    expect(message.match(/\/mnist\/\S+-ubyte.gz \(MD5 \w{32}\)/g)).toHaveLength(4);
    expect(requests).toEqual([]);
  });
});

describe("files put in the cache", () => {
  const image = upTo(784).map((i) => i % 251);
  const idxPair = (prefix) => ({
    [`${prefix}-images-idx3-ubyte.gz`]: gzipSync(idxBytes([2, 28, 28], [...image, ...image])),
    [`${prefix}-labels-idx1-ubyte.gz`]: gzipSync(idxBytes([2], [2, 1])),
  });

  test("make mnist available, with a warning if they are not the published ones", async () => {
    const status = () => datasetStatus().find(({ name }) => name === "mnist");
    expect(status()).toEqual({ name: "mnist", available: false, location: cacheFolder("mnist") });
    for (const entry of Object.entries({ ...idxPair("train"), ...idxPair("t10k") })) cached("mnist", ...entry);
    expect(status().available).toBe(true);
    const { dataset, warnings } = await load({ source: "mnist" }, 1);
    expect([...dataset.test.x.subarray(784)]).toEqual(image);
    expect(warnings).toEqual(new Array(4).fill(expect.stringContaining("not the published file")));
  });

  test("give emnist upright, with its letters counted from 0", async () => {
    cached(
      "emnist",
      "gzip.zip",
      zipSync({ ...idxPair("gzip/emnist-letters-train"), ...idxPair("gzip/emnist-letters-test") }),
    );
    const { dataset } = await load({ source: { type: "emnist", split: "letters" } }, 1);
    expect([dataset.train.x[1], dataset.train.x[28], dataset.test.x[784 + 2]]).toEqual([28, 1, 56]);
    expect([...dataset.train.y]).toEqual([1, 0]);
  });

  test("give cifar10 its batches in order", async () => {
    const names = ["test_batch", ...[3, 1, 5, 2, 4].map((number) => `data_batch_${number}`)];
    const files = names.map((name) => `cifar-10-batches-bin/${name}.bin`);
    files.forEach((file, i) => write(Buffer.alloc(3073, [2, 2, 0, 4, 1, 3][i]), file));
    cached("cifar10", "cifar-10-binary.tar.gz", execFileSync("tar", ["-czf", "-", ...files], { cwd: scratch }));
    const { dataset } = await load({ source: "cifar10" }, 1);
    expect([...dataset.shape, ...dataset.train.y, ...dataset.test.y]).toEqual([3, 32, 32, 0, 1, 2, 3, 4, 2]);
  });
});

test("the cache follows XDG_CACHE_HOME unless FEDLOOM_CACHE is set", () => {
  process.env.XDG_CACHE_HOME = scratch;
  expect(cacheFolder("mnist")).toBe(join(process.env.FEDLOOM_CACHE, "mnist"));
  delete process.env.FEDLOOM_CACHE;
  expect(cacheFolder("mnist")).toBe(join(scratch, "fedloom", "mnist"));
});
