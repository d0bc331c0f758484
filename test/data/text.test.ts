import { dirname } from "node:path";
import { listsOf, load, read, refusal, upTo, write } from "./helpers";

/** Each example as "window>label". */
function spelled({ dataset, vocabulary }, part) {
  const { rows, x, y } = dataset[part];
  const [length] = dataset.shape;
  const text = (tokens) => Array.from(tokens, (token) => vocabulary[token]).join("");
  return upTo(rows).map((row) => `${text(x.subarray(row * length, (row + 1) * length))}>${vocabulary[y[row]]}`);
}

describe("plain text", () => {
  test("becomes windows of whole characters, with the end kept for tests", async () => {
    const loaded = await read({ type: "text", train: write("\ufeffab😀\r\nbaz"), length: 3, testShare: 0.25 });
    expect(loaded.vocabulary).toEqual(["\n", "a", "b", "z", "😀"]);
    expect(spelled(loaded, "train")).toEqual(["ab😀>\n", "b😀\n>b", "😀\nb>a"]);
    expect(spelled(loaded, "test")).toEqual(["\nba>z"]);
    expect(loaded.dataset.outputs).toBe(5);
  });

  test("has a client for each file of a folder, and no window across two", async () => {
    write("vwxyz", "plays/second.txt");
    const train = dirname(write("abcdef", "plays/first.txt"));
    const loaded = await read({ type: "text", train, length: 2, stride: 2 }, { partition: "natural" });
    expect(spelled(loaded, "train")).toEqual(["ab>c", "cd>e", "vw>x", "xy>z"]);
    expect(listsOf(loaded.partition).join(" ")).toBe("0,1 2,3");
    expect(loaded.partition.names).toEqual(["first.txt", "second.txt"]);
  });

  test("may have more than 256 characters", async () => {
    const train = write(String.fromCodePoint(...upTo(300).map((i) => 0x4e00 + i)));
    expect([...(await read({ type: "text", train, length: 1 })).dataset.train.x]).toEqual(upTo(299));
  });

  test("is refused when shorter than a window", () =>
    expect(read({ type: "text", train: write("short") })).rejects.toMatchObject(refusal(/5 characters are too few/)));
});

describe("LEAF", () => {
  const file = (data, name = undefined, more = {}) => {
    const sizes = Object.values(data).map(({ y }) => y.length);
    return write(JSON.stringify({ users: Object.keys(data), num_samples: sizes, user_data: data, ...more }), name);
  };

  test("folders give users as clients, and one test set", async () => {
    file({ b: { x: [[0.5, 1]], y: [1] }, empty: { x: [], y: [] } }, "leaf/train/0.json");
    file({ a: { x: [[2, 3]], y: [0] }, b: { x: [[4, 5]], y: [0] } }, "leaf/train/1.json");
    const train = dirname(dirname(file({ a: { x: [[6, 7.5]], y: [1] } }, "leaf/test/0.json")));
    const { dataset, partition } = await load({ source: { type: "leaf", train, shape: [1, 2] } });
    expect([...dataset.train.x, ...dataset.test.x]).toEqual([0.5, 1, 2, 3, 4, 5, 6, 7.5]);
    expect([...dataset.shape, ...dataset.train.y, ...partition.names]).toEqual([1, 1, 2, 1, 0, 0, "b", "a"]);
    expect(listsOf(partition)).toEqual([[0, 2], [1]]);
  });

  test("text is read as characters, with one vocabulary for training and tests", async () => {
    const train = file({ hamlet: { x: ["to b", "o be"], y: ["e", " "] } });
    const loaded = await read({ type: "leaf", train, test: file({ hamlet: { x: ["or n"], y: ["!"] } }) });
    expect([...spelled(loaded, "train"), ...spelled(loaded, "test")]).toEqual(["to b>e", "o be> ", "or n>!"]);
  });

  test.each([
    [{ u: { x: [[1], [2, 3]], y: [0, 1] } }, {}, /user "u", index 1: this does not have the first row's shape/],
    [{ u: { x: [[1]], y: [0] } }, { num_samples: [2] }, /user "u": .*num_samples says 2/],
    [{ u: { x: ["000001.jpg"], y: [1] } }, {}, /image files/],
    [{ u: { x: [[1]], y: [0] } }, { users: ["v"] }, /user "v": "user_data" needs/],
    [{}, { users: 3 }, /LEAF's format/],
  ])("refuses bad file %#", (data, more, message) =>
    expect(read({ type: "leaf", train: file(data, undefined, more) })).rejects.toMatchObject(refusal(message)),
  );
});
