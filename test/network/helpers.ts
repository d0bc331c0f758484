import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Graph } from "../../src/network/graph";
import { buildTopology, topologySchema } from "../../src/network/topologies";

export function contextOf(seed = 1) {
  const warnings: string[] = [];
  const checked: string[] = [];
  return {
    seed,
    warnings,
    checked,
    warn: (message: string) => void warnings.push(message),
    checksum: (name: string) => void checked.push(name),
    download() {},
  };
}

const folder = mkdtempSync(join(tmpdir(), "fedloom-world-"));
let files = 0;
afterAll(() => rmSync(folder, { recursive: true }));

export function fileWith(content: string | Uint8Array) {
  const path = join(folder, `input-${files++}`);
  writeFileSync(path, content);
  return path;
}

export const topologyOf = (spec: unknown, nodes: number, context = contextOf()) =>
  buildTopology(topologySchema.parse(spec), nodes, context);
export const graphOf = (spec: unknown, nodes: number, context = contextOf()) =>
  topologyOf(spec, nodes, context).first[0];

export const range = (length: number) => Array.from({ length }, (_, i) => i);
export const meanOf = (values: number[]) => values.reduce((a, b) => a + b, 0) / values.length;
export const shareOf = (length: number, holds: (i: number) => boolean) => range(length).filter(holds).length / length;

export const neighbours = ({ out }: Graph, node: number) => [
  ...out.nodes.subarray(out.offsets[node], out.offsets[node + 1]),
];

/** Such as "0-1 1-2", or "0>1 1>0" for a directed graph. */
export function edgesOf(graph: Graph) {
  const from = (i: number) => neighbours(graph, i).filter((j) => graph.directed || i < j);
  return range(graph.size)
    .flatMap((i) => from(i).map((j) => `${i}${graph.directed ? ">" : "-"}${j}`))
    .join(" ");
}
