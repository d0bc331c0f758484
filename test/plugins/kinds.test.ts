import { join } from "node:path";
import { averagingLaws, generalLaws } from "../../src/testing/laws";
import { fedloom, scratch, write } from "../support/cli";
import { checkLaw, inspect, resume, run } from "../support/library";

let serial = 0;
const plugin = (source: string, ending = "ts"): string[] => [
  write(`plugin-${serial++}.${ending}`, ending === "cjs" ? source : `import * as f from "fedloom/plugin";\n${source}`),
];

const plugins = plugin(`
  export const objective = f.defineObjective({
    name: "ladder",
    options: { rung: f.z.number().default(1) },
    create: ({ options: { rung }, clients }) => ({
      start: [0],
      optimum: [(rung * (clients - 1)) / 2],
      lossAndGradient: (x, client, gradient) => (gradient[0] = x[0] - rung * client) * gradient[0] / 2,
    }),
  });
  export const selection = f.defineSelection({
    name: "backwards",
    options: {},
    state: () => ({ taken: 0 }),
    select: ({ state, clients }) => [clients - 1 - (state.taken++ % clients)],
  });
  export const stage = f.defineStage({
    name: "late",
    options: { factor: f.z.number() },
    state: ["held"],
    send: ({ values, state }) => void ([values[0], state.held[0]] = [state.held[0], values[0]]),
    receive: ({ values, options }) => f.combine(values, [options.factor], [values]),
  });
  export const compressor = f.defineCompressor({
    name: "whole",
    options: {},
    coder: ({ size }) => ({
      bytes: size,
      encode: (values, out) => values.forEach((value, i) => (out[i] = Math.floor(value) + 128)),
      decode: (bytes, out) => bytes.forEach((byte, i) => (out[i] = byte - 128)),
    }),
  });
  export const topology = f.defineTopology({
    name: "zigzag",
    options: {},
    edges: () => [[0, 2], [2, 1], [1, 3]],
  });
  export const partition = f.definePartition({
    name: "by-class",
    options: {},
    share: ({ rows, labels, clients }) => Array.from({ length: clients }, (_, c) => rows.filter((row) => labels[row] === c)),
  });
  export const metric = f.defineMetric({ name: "x", options: {}, measure: ({ model }) => model[0] });
`);

/** Client i pulls towards i, and one step takes it all the way. */
const ladder = {
  plugins,
  clients: 4,
  rounds: 3,
  objective: "ladder",
  local: { optimizer: { lr: 1 } },
  algorithm: "fedavg",
  evaluate: { every: 1, metrics: ["x"] },
};

describe.each([
  ["an objective and a metric", { objective: { type: "ladder", rung: 2 } }, [0, 3, 3, 3]],
  ["a selection rule with state", { algorithm: { type: "fedavg", cohort: 1, selection: "backwards" } }, [0, 3, 2, 1]],
  // Each delta arrives a round late, and is halved.
  ["a stage with state", { stages: [{ type: "late", factor: 0.5 }] }, [0, 0, 0.75, 1.5]],
  // The deltas 1.5, 0.5, -0.5 and -1.5 are rounded down, to a mean of -0.5. Whole ones pass.
  ["a compressor", { compression: { up: "whole" } }, [0, 1.5, 2, 1.5]],
  ["a stage on nodes", { algorithm: "all-reduce", stages: [{ type: "late", factor: 0.5 }] }, [0, 0, 0.75, 1.5]],
  ["a topology", { algorithm: { type: "gossip", topology: "zigzag" } }, [0, 1.5, 1.5, 1.5]],
])("%s", (name, keys, expected) => {
  test("acts as written, on threads and across a resume", async () => {
    const [experiment, out] = [{ ...ladder, ...keys }, join(scratch, name)];
    const { metrics } = await run(experiment);
    expect(metrics.map((row) => (row as Record<string, unknown>).x)).toEqual(
      expected.map((x) => expect.closeTo(x, 12)),
    );
    await run(experiment, { out, stopAt: 1 });
    expect((await resume(out, { workers: 2 })).metrics).toEqual(metrics);
  });
});

test("inspect measures a plug-in's graph and partition", async () => {
  const data = { source: "fashion-mnist-small", partition: "by-class" };
  const algorithm = { type: "gossip", topology: "zigzag" };
  const { graph, partition, experiment } = await inspect({
    plugins,
    clients: 4,
    rounds: 1,
    data,
    model: "linear",
    algorithm,
  });
  expect(graph).toMatchObject({ edges: 3, diameter: { atLeast: 3, atMost: 3 } });
  expect(partition!.labelSkew).toBeGreaterThan(0.7);
  expect(JSON.stringify(experiment)).not.toContain("$plugin");
});

test("two files can give one name to different code in one process, also as CommonJS", async () => {
  const constant = async (value: number) => {
    const source = `module.exports = require("fedloom/plugin").defineMetric({ name: "c", options: {}, measure: () => ${value} });`;
    const own = { plugins: plugin(source, "cjs"), objective: "points", evaluate: { metrics: ["c"] } };
    return (await run({ ...ladder, ...own })).summary.metrics;
  };
  expect(await Promise.all([constant(1), constant(2)])).toMatchObject([{ c: 1 }, { c: 2 }]);
});

test.each([
  ["const x: = 1;", /plugin-\d+\.ts:2: not valid TypeScript/],
  ["export const x = 1;", /exports no definition/],
  ["throw new Error('boom');", /failed to load: boom/],
  ["import './absent';", /imports \.\/absent, and there is no such file/],
  ["export default f.defineFederated({ name: 'fedavg', options: {} });", /name that is taken/],
  ["export default f.defineFederated({ name: 'a', options: { rate: 1 } });", /schema for its option rate/],
  ["export default f.defineDecentralized({ name: 'a', options: {}, send() {} });", /needs `receive`/],
])("a plug-in that holds `%s` is refused with the cause", async (source, message) => {
  await expect(run({ ...ladder, plugins: plugin(source) })).rejects.toThrow(
    new RegExp(`^InputError.*${message.source}`),
  );
});

test("a plug-in's names and options are checked like any others", async () => {
  await expect(run({ ...ladder, objective: "ladders" })).rejects.toThrow('Did you mean "ladder"?');
  await expect(run({ ...ladder, objective: { type: "ladder", rung: "2" } })).rejects.toThrow(
    "objective.rung: expected a number",
  );
});

test("an error in a plug-in's own code names its file and line, from a thread too", async () => {
  const own = plugin(
    `export default f.defineFederated({ name: "a", options: {},\nturn() { throw new Error("boom"); } });`,
  );
  const file = write("throws.yaml", { plugins: own, clients: 2, rounds: 1, objective: "points", algorithm: "a" });
  const { code, stderr } = await fedloom("run", file, "--workers", "2");
  expect([code, stderr]).toEqual([1, expect.stringMatching(/boom[^]*plugin-\d+\.ts:3/)]);
});

describe("the laws catch", () => {
  const gossip = (receive: string) => ({
    algorithm: "flawed",
    plugins: plugin(`let calls = 0;
      export default f.defineDecentralized({ name: "flawed", options: { topology: f.topology },
        send: ({ trained }, outbox) => f.copy(outbox.toAll(), trained),
        receive({ model }, inbox) { inbox.mix(model); ${receive} } });`),
  });
  test.each([
    [generalLaws[0].name, "model[0] += 1e-3 * calls++;", /differs on 3 workers/],
    [generalLaws[2].name, "model[0] += 1e-3 * calls++;", /differs after a resume/],
    [generalLaws[3].name, "model[0] += 1e-3;", /suboptimality is/],
    [generalLaws[4].name, "model[0] = 0;", /suboptimality is/],
    [generalLaws[5].name, "model[0] /= +inbox.arrived(0);", /diverged/],
    [averagingLaws[0].name, "f.copy(model, inbox.sent());", /consensus is/],
    [averagingLaws[1].name, "f.combine(model, [0.999], [model]);", /meanDrift is/],
  ])("a method that is not one that %s", (law, flaw, message) =>
    expect(checkLaw(law, gossip(flaw))).rejects.toThrow(message),
  );
});

describe("a decentralized method is stopped, with the cause, if it", () => {
  const SEND = "f.copy(outbox.toAll(), node.trained)";
  const method = (fields: string, send: string, receive: string) =>
    run({
      clients: 4,
      rounds: 5,
      objective: "points",
      network: { messageLoss: 0.5 },
      algorithm: "flawed",
      plugins:
        plugin(`export default f.defineDecentralized({ name: "flawed", options: { topology: f.topology }, ${fields}
        send(node, outbox) { ${send} }, receive(node, inbox) { ${receive} } });`),
    });
  test.each([
    ["reads a lost message", "", SEND, "inbox.vector(0)", "did not arrive"],
    ["reads a lost scalar", "message: { scalars: 1 },", SEND, "inbox.scalar(0)", "did not arrive"],
    ["sends nothing", "", "", "", "unfilled"],
    ["skips a neighbour", "message: { perNeighbor: true },", "outbox.to(0)", "", "unfilled"],
    ["sends an undeclared scalar", "", "outbox.scalarsToAll()", "", "`message.scalars`"],
    ["sends an undeclared vector", "", "outbox.toAll(1)", "", "`message.vectors`"],
    ["keeps undeclared memory", "edgeState: 1,", SEND, "inbox.memory(0, 1)", "`edgeState`"],
    ["misspells a field", "edgeStates: 1,", SEND, "", 'Did you mean "edgeState"?'],
    ["takes an id for a position", "", SEND, "inbox.weight(inbox.degree)", "neighbour that the node does not have"],
    ["miscounts weights", "", SEND, "f.combine(node.model, [1, 1], [node.model])", "one weight for each vector"],
  ])("%s", (_, fields, send, receive, message) => expect(method(fields, send, receive)).rejects.toThrow(message));
});
