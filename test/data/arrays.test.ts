import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { dataSchema, heldOutOf, loadData, rowsOf } from "../../src/data";
import { ascending, counting, fixture, idxBytes, listener, load, read, refusal, scratch, upTo, write } from "./helpers";

describe("NumPy files", () => {
  const npz = (features, more = {}) => read({ type: "npz", train: fixture("arrays.npz"), features, ...more });

  test.each("u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8 >i2 >i8 >f4 >f8 fortran".split(" "))("may be %s", async (name) => {
    const { dataset } = await npz(name);
    expect([...dataset.train.x]).toEqual(upTo(24));
    expect(dataset).toMatchObject({ shape: [2, 2, 3], divisor: name === "u1" ? 255 : 1 });
    expect(dataset.train.x.buffer.constructor.name).toBe("SharedArrayBuffer");
  });

  test("keep truth values, large integers and the ends of half precision", async () => {
    expect((await npz("bool")).dataset).toMatchObject({
      divisor: 1,
      train: { x: Uint8Array.from(upTo(24), (i) => i % 2) },
    });
    expect([...(await npz("negative")).dataset.train.x]).toEqual([-1, -(2 ** 40), 5, 2 ** 31]);
    expect([...(await npz("halves")).dataset.train.x]).toEqual([-1364 / 4096, 2 ** -24, 65504, 1]);
  });

  test("may have text labels", async () => {
    expect((await npz("f4", { label: "words" })).classNames).toEqual(["ant", "zèbre"]);
    expect([...(await npz("f4", { label: "ascii" })).dataset.train.y]).toEqual([1, 0]);
  });

  test("in Keras's layout have a test set and channels last", async () => {
    const { dataset } = await read({ type: "npz", train: fixture("keras.npz") });
    expect(dataset).toMatchObject({ shape: [3, 5, 6], train: { rows: 4 }, test: { rows: 1 } });
    // Row 1, channel 2, y 3, x 4.
    expect(dataset.train.x[90 + 2 * 30 + 3 * 6 + 4]).toBe(40 + 20 * 2 + 4 * 3 + 4);
  });

  test("may be one array a file", async () => {
    const train = { x: fixture("x.npy"), y: fixture("y.npy"), client: fixture("client.npy") };
    const { dataset, partition } = await read({ type: "npy", train });
    expect([...dataset.train.x]).toEqual(upTo(24).map((i) => i / 4));
    expect([...dataset.train.y, ...partition.names]).toEqual([0, 1, 1, 0, "b", "a", "c"]);
  });

  test.each([
    ["pickled", {}, /arrays.npz, array "pickled": .*pickled Python objects/],
    ["structured", {}, /structured array/],
    ["complex", {}, /dtype "c"/],
    ["words", {}, /features must be numbers/],
    ["nan", {}, /array "nan", index 1: a feature is NaN/],
    ["fortrn", {}, /no array "fortrn".*Did you mean "fortran"/],
    ["f4", { label: "three" }, /array "three": the shape is \[3\], but .* has 2 rows/],
    ["f4", { label: "onehot" }, /not one-hot/],
    ["f4", { shape: [5] }, /12 values, which do not make data.source.shape \[5\]/],
  ])("refuse %s %j", (name, more, message) => expect(npz(name, more)).rejects.toMatchObject(refusal(message)));

  test("are refused when cut short at any point, or with a changed byte", async () => {
    const whole = readFileSync(fixture("x.npy"));
    for (const length of [0, 5, 7, 9, 60, 128, whole.length - 1]) {
      const train = { x: write(whole.subarray(0, length)), y: fixture("y.npy") };
      await expect(read({ type: "npy", train })).rejects.toMatchObject(refusal(/cut short|not a .npy/));
    }
    const archive = readFileSync(fixture("keras.npz"));
    await expect(read({ type: "npz", train: write(archive.subarray(0, 500)) })).rejects.toMatchObject(
      refusal(/cut short/),
    );
    archive[300] ^= 1;
    await expect(read({ type: "npz", train: write(archive) })).rejects.toMatchObject(refusal(/checksum is wrong/));
  });
});

describe("IDX files", () => {
  const images = idxBytes([2, 1, 2], [0, 255, 7, 8]);
  const idx = (bytes) => read({ type: "idx", train: { images: write(bytes), labels: write(idxBytes([2], [1, 0])) } });

  test("are read plain or gzipped", async () => {
    const expected = {
      shape: [1, 1, 2],
      divisor: 255,
      train: { x: Uint8Array.of(0, 255, 7, 8), y: Int32Array.of(1, 0) },
    };
    expect((await idx(images)).dataset).toMatchObject(expected);
    expect((await idx(gzipSync(images))).dataset).toMatchObject(expected);
  });

  test("hold big-endian numbers", async () => {
    expect([...(await idx(idxBytes([2], [1, 0, 255, 254], 0x0b))).dataset.train.x]).toEqual([256, -2]);
  });

  test.each([
    [images.subarray(0, -1), /needs 4 values, and it has 3/],
    [Buffer.concat([images, images]), /bytes follow/],
    [gzipSync(images).subarray(0, -6), /cut short/],
    [idxBytes([2 ** 31, 28, 28], []), /more than the limit/],
    [Buffer.from("<html>"), /not an IDX file/],
  ])("refuse bad file %#", (bytes, message) => expect(idx(bytes)).rejects.toMatchObject(refusal(message)));
});

describe("CIFAR files", () => {
  const record = (...labels) => Buffer.from([...labels, ...upTo(3072).map((i) => i >> 10)]);

  test("are joined, with planes in their order", async () => {
    const { dataset } = await read({ type: "cifar", train: [write(record(9)), write(record(3))] });
    expect(dataset).toMatchObject({ shape: [3, 32, 32], outputs: 10, divisor: 255, train: { y: Int32Array.of(9, 3) } });
    expect([1023, 1024, 3071, 3072].map((i) => dataset.train.x[i])).toEqual([0, 1, 2, 0]);
  });

  test("of CIFAR-100 give either label, and are not mistaken for CIFAR-10", async () => {
    const train = write(record(19, 77));
    expect((await read({ type: "cifar", train, labels: "cifar100" })).dataset.train.y[0]).toBe(77);
    expect((await read({ type: "cifar", train, labels: "cifar100-coarse" })).dataset.train.y[0]).toBe(19);
    await expect(read({ type: "cifar", train })).rejects.toMatchObject(
      refusal(/not a whole number of cifar10 records/),
    );
  });
});

describe("a caller's arrays", () => {
  test("give the same data typed or as lists, and are left as they were", async () => {
    const x = Float32Array.of(0.5, 1, 2, 3, 4, 5);
    const typed = await read({ type: "arrays", train: { x, y: BigInt64Array.of(0n, 1n, 0n) }, testShare: 0.3 });
    const rows = upTo(3).map((row) => [...x.subarray(2 * row, 2 * row + 2)]);
    const listed = await read({ type: "arrays", train: { x: rows, y: [0, 1, 0] }, testShare: 0.3 });
    expect([typed.dataset, typed.checksums]).toEqual([listed.dataset, listed.checksums]);
    expect([...typed.dataset.shape, ...x]).toEqual([2, 0.5, 1, 2, 3, 4, 5]);
  });

  test.each([
    [{ x: [1, 2, 3], y: [0, 1] }, /x has 3 values, which do not fit the 2 labels/],
    [{ x: [1, 2, 3, NaN], y: [0, 1] }, /train.x, row 1: a feature must be .*, not NaN/],
    [{ x: [[1, 2], [3]], y: [0, 1] }, /train.x, row 1: this does not have the first row's shape/],
    [{ x: [1, 2], y: [0, null] }, /train.y, row 1: null/],
  ])("refuse %j", (train, message) => expect(read({ type: "arrays", train })).rejects.toMatchObject(refusal(message)));

  test("refuse a test set of another shape", () =>
    expect(read({ ...counting(4), test: { x: [1, 2], y: [0] } })).rejects.toMatchObject(refusal(/shape \[2\].*\[1\]/)));
});

test("a test split keeps rows whole, and follows splitSeed and not the run's seed", async () => {
  const split = async (splitSeed, seed) =>
    (await load({ source: { ...counting(50), testShare: 0.2, splitSeed } }, 2, seed)).dataset;
  const { train, test } = await split(0, 1);
  expect([train.rows, test.rows]).toEqual([40, 10]);
  expect(ascending([...train.x, ...test.x])).toEqual(upTo(50));
  expect([...train.y, ...test.y]).toEqual([...train.x, ...test.x].map((row) => row % 10));
  expect((await split(0, 2)).test).toEqual(test);
  expect((await split(1, 1)).test).not.toEqual(test);
});

describe("normalize and augment", () => {
  const images = { type: "arrays", train: { x: [0, 255, 51, 51, 255, 0, 51, 51], y: [0, 1] }, shape: [2, 1, 2] };

  test("statistics are per channel, after the divisor, and a constant is only centred", async () => {
    expect((await read(images, { normalize: true })).dataset.normalize).toEqual({ mean: [0.5, 0.2], std: [0.5, 1] });
  });

  test("statistics come only from rows that are trained on", async () => {
    const data = { source: counting(60), normalize: true, validation: 0.2, holdout: 0.25, unseenClients: 1 };
    const { dataset, partition } = await load(data, 2);
    const rows = [...rowsOf(partition, 0), ...rowsOf(partition, 1)];
    const mean = rows.reduce((a, b) => a + b) / 24;
    expect([rows.length, heldOutOf(partition, 2).length]).toEqual([24, 4]);
    expect(dataset.normalize.mean[0]).toBeCloseTo(mean, 10);
    expect(dataset.normalize.std[0] ** 2).toBeCloseTo(rows.reduce((sum, row) => sum + (row - mean) ** 2, 0) / 24, 10);
  });

  test("stated values are passed on", async () => {
    const { dataset } = await read(images, { normalize: { mean: 0.5, std: [1, 2] }, augment: { flip: true } });
    expect(dataset).toMatchObject({ normalize: { mean: [0.5, 0.5], std: [1, 2] }, augment: { crop: 0, flip: true } });
  });

  test.each([
    [images, { normalize: { mean: [1, 2, 3], std: 1 } }, /mean: this lists 3 values, but the data has 2 channel/],
    [images, { augment: { crop: 2 } }, /Give the padding/],
    [counting(4), { augment: { flip: true } }, /needs images/],
  ])("refuse misfit %#", (source, rest, message) => expect(read(source, rest)).rejects.toMatchObject(refusal(message)));
});

describe("loading a source again", () => {
  test("reuses its arrays, repeats its checksums and warnings, and notices a change", async () => {
    const content = "id,label\n1,a\n2,b";
    const source = { type: "csv", train: write(content, "again.csv") };
    const [first, second] = await Promise.all([read(source, { normalize: true }), read(source)]);
    expect(second.dataset.train.x).toBe(first.dataset.train.x);
    expect(second.dataset.normalize).toBeUndefined();
    expect(second.checksums).toEqual({ [source.train]: createHash("sha256").update(content).digest("hex") });
    expect(second.warnings).toEqual([expect.stringContaining('"id"')]);
    write("id,label\n1,a\n33,b", "again.csv");
    expect([...(await read(source)).dataset.train.x]).toEqual([1, 33]);
  });

  test("does not suffer from another run's abort", async () => {
    const spec = dataSchema.parse({ source: { type: "csv", train: write("x,label\n1,a\n2,b") } });
    const stop = new AbortController();
    const loads = [stop.signal, undefined].map((signal) => loadData(spec, 1, listener(1, signal).context));
    stop.abort("stopped");
    expect(await Promise.allSettled(loads)).toMatchObject([{ reason: "stopped" }, { status: "fulfilled" }]);
  });
});

test.each(["csv", "jsonl", "parquet", "npz", "cifar", "leaf", "text"])("%s names a file that is not there", (type) =>
  expect(read({ type, train: `${scratch}/absent` })).rejects.toMatchObject(refusal(/absent: no such file/)),
);
