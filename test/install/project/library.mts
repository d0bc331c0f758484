import { run, type Experiment } from "fedloom";

const experiment: Experiment = { clients: 4, rounds: 3, objective: "points", algorithm: { type: "fedavg", cohort: 2 } };
// @ts-expect-error The types know the options of each algorithm.
export const wrong: Experiment = { ...experiment, algorithm: { type: "gossip", cohort: 2 } };

const { digest, summary } = await run(experiment, { workers: 2, onEvent() {} });
console.log(JSON.stringify({ digest, kernels: summary.kernels }));
