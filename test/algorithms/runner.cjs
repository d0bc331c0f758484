// Runs experiments for harness.ts on a thread of its own, where code is several times faster than in jest's sandbox.
const { parentPort } = require("node:worker_threads");
const { run } = require("../../dist");

parentPort.on("message", ({ id, experiment, options }) =>
  run(experiment, { workers: 0, report: false, onEvent() {}, ...options }).then(
    (result) => parentPort.postMessage({ id, result }),
    ({ name, message }) => parentPort.postMessage({ id, error: `${name}: ${message}` }),
  ),
);
