import { contextOf, edgesOf, fileWith, graphOf } from "./helpers";

const read = (content: string | Uint8Array, nodes = 4, directed = false, context = contextOf()) =>
  edgesOf(graphOf({ type: "edges", path: fileWith(content), directed }, nodes, context));

test.each([
  ["spaces and comments", "# a graph\n0 1\n\n 1   2 # middle\n1 3"],
  ["mixed separators", "0,1\r\n1\t2\r\n1; 3\r\n"],
  ["repeats and self-loops", "0 1\n1 0\n1 2\n2 2\n1 3\n1 3"],
  ["ids from 1, in any order", "4 2\n2 3\n1 2"],
  ["ids with gaps", "100 20\n20 30\n9 20"],
  ["NumPy's floats", "0.0e+00 1.0e+00\n1.0e+00 2.0e+00\n1.0e+00 3.0e+00"],
  ["NetworkX's attributes", "0 1 {}\n1 2 {'weight': 2, 'kind': 'a'}\n1 3 {}"],
  ["names", "ann bo\nbo cy\nbo di"],
  ["names with spaces", "New York,Oslo\nOslo,San José\nOslo,Rome"],
  ["quoted names", '"Lee, A","C#"\n"C#",x\n"C#",y'],
  ["nodes named like a header", "u v\nv w\nv x"],
  ["a header above ids", "source,target\n0,1\n1,2\n1,3"],
  ["a header above names", "From\tTo\nann\tbo\nbo\tcy\nbo\tdi"],
  ["an unusual header", "person friend\nann bo\nbo cy\nbo di"],
  ["a title and a header", "Links of the lab\n\nnode1;node2\n0;1\n1;2\n1;3\n;"],
  ["a data frame's index", ",source,target\n0,0,1\n1,1,2\n2,1,3"],
  ["UTF-16", Buffer.from("\ufeff0\t1\r\n1\t2\r\n1\t3", "utf16le")],
])("an edge list may have %s", (_, content) => {
  expect(read(content)).toBe("0-1 1-2 1-3");
});

test("weights are left out with a warning, and the file's checksum is kept", () => {
  const context = contextOf();
  expect(read("0 1 0.5\n1 2 2", 3, false, context)).toBe("0-1 1-2");
  expect(context.warnings).toEqual([expect.stringContaining("weights")]);
  expect(context.checked).toHaveLength(1);
});

test("directed edges follow the header's columns", () => {
  expect(read("0 1\n1 2\n2 0", 3, true)).toBe("0>1 1>2 2>0");
  expect(read("target,source\n0,1\n1,2\n2,0", 3, true)).toBe("0>2 1>0 2>1");
  expect(() => read("0 1\n1 2", 3, true)).toThrow("from node 1 to node 0");
});

test("a single node needs no edge", () => {
  expect(read("# alone\n", 1)).toBe("");
});

test.each([
  ["", /no edges/],
  ["source,target", /no edges/],
  ["0,1\n1,2\n2,3\n#REF!,0", /"#REF!" meant to be a node/],
  ["0 1\n2\n2 3", /line 2: expected two nodes/],
  ["0 1 2\n2 3", /line 1: expected two nodes/],
  ["a b\nb New York\nb c", /line 2.*spaces/],
  ["0 1\n1 3", /Node 2 has no edge/],
  ["0 1\n1 2\n2 3\n3 4", /5 nodes.*4 clients/],
  ["0 1\n1 2\n2 3\n3 O", /"O" meant to be a node/],
  ["a b\nc d", /disconnected.*node a to node c/],
])("the edge list %j is refused with the cause", (content, message) => {
  expect(() => read(content)).toThrow(message);
});
