// Benchmarks of seconds per round: the median round of a run, so without start-up and evaluation.
import { alternate, BenchError, inBench, measure, median, output, percent, table } from "./measure.mjs";

/** The rounds of each run, on both sides: enough for a second or two. */
export const WORKLOADS = { mlp: 30, cnn: 4, "many-small": 100, relay: 200 };

const workload = (name, flags, set = {}) =>
  measure(`workloads/${name}.yaml`, flags, { set: { rounds: WORKLOADS[name], ...set } });

export function workloads(flags, names) {
  const { python, repeats } = flags;
  const compared = python ? ["PyTorch, ms a round", "Ratio", "PyTorch's accuracy"] : [];
  const row = table("Workload", "Accuracy", "fedloom, ms a round", ...compared);
  for (const name of names) {
    const baseline = () => JSON.parse(output(python, [inBench("workloads/baseline.py"), name, `${WORKLOADS[name]}`]));
    const [ours, theirs] = alternate(repeats, () => workload(name, flags), ...(python ? [baseline] : []));
    const cells = theirs ? [1000 * median(theirs), median(theirs) / median(ours), theirs[0].testAccuracy] : [];
    row(`\`${name}\``, ours[0].metrics.testAccuracy, 1000 * median(ours), ...cells);
  }
}

/** Amdahl's law, with all of the coordinator's work counted as serial. */
export function coordinator(flags) {
  const row = table("Workload", "Busy share of a round", "Share of all CPU time", "Speed-up on 16 cores", "On 64");
  for (const name of Object.keys(WORKLOADS)) {
    // The first rounds run before the compiler has warmed up, and would outweigh the rest of a short run.
    const { span } = workload(name, flags, { rounds: (name === "cnn" ? 2 : 5) * WORKLOADS[name] });
    const serial = span.coordinatorSeconds / span.cpuSeconds;
    const speedUps = [16, 64].map((cores) => 1 / (serial + (1 - serial) / cores));
    row(`\`${name}\``, percent(span.coordinatorSeconds / span.seconds), percent(serial), ...speedUps);
  }
}

export function stages(flags) {
  const changes = {
    Plain: {},
    "Clipping and noise": { privacy: { level: "client", clipNorm: 0.5, noiseMultiplier: 1 } },
    "8-bit quantization of uploads": { compression: { up: { type: "quantize", bits: 8 } } },
  };
  // Privacy would otherwise draw cohorts of varying size.
  const fixed = { "algorithm.selection": "uniform" };
  const runs = Object.values(changes).map((set) => () => workload("mlp", flags, { ...fixed, ...set }));
  const times = alternate(flags.repeats, ...runs).map((results) => median(results));
  const row = table("`mlp` with", "ms a round", "Added");
  Object.keys(changes).forEach((name, i) => row(name, 1000 * times[i], percent(times[i] / times[0] - 1)));
}

export function asynchronous(flags) {
  const arrivals = { type: "concurrency", clients: 100 };
  const devices = { secondsPerExample: { type: "log-normal", median: 0.05, sigma: 0.8 } };
  // Long enough that compiling, which a single worker leaves to the idle core, is a small part.
  const methods = {
    "FedBuff, buffer of 10": { rounds: 1000, algorithm: { type: "fedbuff", buffer: 10, arrivals } },
    FedAsync: { rounds: 6000, algorithm: { type: "fedasync", arrivals, server: { type: "sgd", lr: 0.2 } } },
  };
  const row = table("100 clients in flight on `mlp`", "1 worker, turns a second", "2 workers", "Ratio");
  for (const [name, set] of Object.entries(methods)) {
    const runs = [1, 2].map((workers) => () => workload("mlp", { ...flags, workers }, { ...set, devices }));
    // Rounds finish in bursts, so the median round would mislead.
    const speed = ({ rounds, metrics, span }) => ((rounds - 1) * metrics.reports) / span.seconds;
    const results = alternate(Math.min(flags.repeats, 3), ...runs);
    if (new Set(results.flat().map(({ metrics }) => metrics.digest)).size > 1)
      throw new BenchError(`${name} gave other bits on two workers.`);
    const [one, two] = results.map((own) => median(own, speed));
    row(name, one, two, two / one);
  }
}
