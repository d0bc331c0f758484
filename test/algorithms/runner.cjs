// Runs experiments for harness.ts on a thread of its own, where code is several times faster than in jest's sandbox.
const { parentPort } = require("node:worker_threads");
const library = require("../../dist");
const { methods } = require("../../dist/algorithms");

/** Gives the nodes of an inline run their starting models, and notes what they hold after every `every`-th round. */
function spyOn(method, { starts, every = 1 }, seen) {
  const { start, receive } = method;
  method.start = (node) => {
    if (starts) node.model.forEach((_, i) => (node.model[i] = starts[node.id][i % starts[node.id].length]));
    start?.(node);
  };
  method.receive = (node, inbox) => {
    receive(node, inbox);
    if (node.round % every !== 0) return;
    const state = Object.fromEntries(Object.entries(node.state).map(([name, vector]) => [name, [...vector]]));
    (seen[node.round / every - 1] ??= [])[node.id] = { model: [...node.model], scalars: [...node.scalars], state };
  };
  return () => Object.assign(method, { start, receive });
}

parentPort.on("message", ({ id, call, experiment, options, spy }) => {
  const nodes = [];
  const type = experiment.algorithm?.type;
  const restore =
    spy &&
    spyOn(
      methods.find(({ name }) => name === type),
      spy,
      nodes,
    );
  library[call](experiment, { workers: 0, report: false, onEvent() {}, ...options })
    .finally(restore)
    .then(
      (result) => parentPort.postMessage({ id, result: { ...result, nodes } }),
      ({ name, message }) => parentPort.postMessage({ id, error: `${name}: ${message}` }),
    );
});
