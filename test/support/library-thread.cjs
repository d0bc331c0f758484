// The other end of library.ts.
const { parentPort } = require("node:worker_threads");
const library = require("../../dist");

function call(name, first, { stopAt, ...options }) {
  if (name === "law") {
    const { generalLaws, averagingLaws } = require("../../dist/testing/laws");
    return [...generalLaws, ...averagingLaws].find((law) => law.name === first).check(options);
  }
  const stop = new AbortController();
  const onEvent = ({ type, round }) => type === "round" && round === stopAt && stop.abort();
  return library[name](first, { workers: 0, report: false, signal: stop.signal, onEvent, ...options });
}

parentPort.on("message", ({ id, name, args }) =>
  call(name, ...args).then(
    (result) => parentPort.postMessage({ id, result }),
    (error) => parentPort.postMessage({ id, error: `${error.name}: ${error.message}` }),
  ),
);
