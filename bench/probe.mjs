// Runs one experiment in this process, and prints what it cost as a line of JSON. measure.mjs starts it.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const { run } = createRequire(import.meta.url)("../dist/index.js");
const { file, runs = 1, memoryAt = [], ...options } = JSON.parse(process.argv[2]);

/** The CPU seconds of this thread, which is the coordinator, and of all threads. */
function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  let own;
  try {
    own = Number(readFileSync("/proc/thread-self/schedstat", "utf8").split(" ")[0]) / 1e9;
  } catch {
    // Elsewhere than on Linux, time spent waiting for a core counts as busy too.
    own = performance.eventLoopUtilization().active / 1000;
  }
  return { own, all: (user + system) / 1e6 };
}

const megabytes = () => process.memoryUsage.rss() / 1e6;
const seconds = () => performance.now() / 1000;

async function observedRun() {
  const [ends, memory, cpu] = [[], [], []];
  let rounds;
  function onEvent(event) {
    if (event.type === "start") rounds = event.rounds;
    if (event.type !== "start" && event.type !== "round") return;
    ends.push(seconds());
    // The last round may hold an evaluation.
    if (event.round === 0 || event.round === rounds - 1) cpu.push(cpuSeconds());
    if (memoryAt.includes(event.round)) memory.push(megabytes());
  }
  const { status, summary } = await run(file, { ...options, onEvent });
  if (status !== "completed") throw new Error(`The run ended as ${status}: ${summary.message}`);
  const lengths = ends.slice(1).map((end, i) => end - ends[i]);
  return {
    kernels: summary.kernels,
    workers: summary.workers,
    rounds: summary.round,
    metrics: summary.metrics,
    secondsPerRound: lengths.toSorted((a, b) => a - b)[lengths.length >> 1],
    trainingSeconds: ends.at(-1) - ends[0],
    firstRoundSeconds: ends[1],
    span: cpu.length === 2 && {
      seconds: ends.at(-2) - ends[0],
      coordinatorSeconds: cpu[1].own - cpu[0].own,
      cpuSeconds: cpu[1].all - cpu[0].all,
    },
    memory,
  };
}

let result;
const memoryAfterRuns = [];
for (let i = 0; i < runs; i++) {
  result = await observedRun();
  memoryAfterRuns.push(megabytes());
}
const peakMegabytes = (process.resourceUsage().maxRSS * 1024) / 1e6;
console.log(JSON.stringify({ ...result, memoryAfterRuns, peakMegabytes }));
