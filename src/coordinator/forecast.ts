/** What a run will cost, from its settings alone. */
import { availableParallelism } from "node:os";
import type { AsynchronousOptions, SynchronousOptions } from "../algorithms/federated/options";
import { clientStateOffsets, turnBytes } from "../experiment/messages";
import { nodeMemoryBytes } from "../experiment/node-memory";
import { isFederated, methodOf, reportsPerStep, type World } from "../experiment/world";
import { deviceOf } from "../network/devices";
import { stream } from "../shared/random";
import { bytesPerValue } from "../shared/wire";
import { chargeRing, chargeTree, vectorBytes } from "./decentralized/collectives";
import { neighborMessageBytes, neighborTraffic, noTraffic } from "./decentralized/traffic";
import { selectionSize } from "./federated/synchronous";
import { DEFAULT_STATE_BYTES } from "./loop";

/** How many clients a federated round starts, or undefined where a timer decides. */
function turnsPerRound(world: World): number | undefined {
  const { settings, clients } = world;
  if (methodOf(settings).kind === "asynchronous") return reportsPerStep(world);
  return selectionSize(settings.algorithm as SynchronousOptions, clients);
}

/** The bytes of a first round in which nothing fails. */
export function costOfRound(world: World): number | undefined {
  const { clients, layout, settings } = world;
  const [method, options] = [methodOf(settings), settings.algorithm];
  if (isFederated(method)) {
    const turns = turnsPerRound(world);
    const { down, up } = turnBytes(world, method)(1, turns ?? 1);
    return turns && turns * (down + up);
  }
  if (method.kind === "pairwise") return clients > 1 ? 2 * clients * vectorBytes(world, layout.sharedEnd) : 0;
  const present = Array.from({ length: clients }, (_, node) => node);
  const devices = present.map((node) => deviceOf(world.devices, node));
  const traffic =
    method.kind === "neighbors"
      ? neighborTraffic(
          world,
          method,
          devices,
          new Int32Array(clients).fill(1),
          1,
          neighborMessageBytes(world, method)(1),
        )
      : noTraffic(clients);
  if (method.kind === "groups") {
    const perfect = { ...world, faults: { ...world.faults, messageLoss: 0 } };
    const charge = "collective" in options && options.collective === "tree" ? chargeTree : chargeRing;
    const random = (node: number) => stream(settings.seed, "matchmaking", 1, node);
    const groups = method.match({
      options,
      state: method.matchState?.(options, clients),
      present,
      readySeconds: () => 0,
      random,
    });
    for (const { members } of groups) charge({ world: perfect, devices, round: 1, members, traffic });
  }
  return traffic.sent.reduce((a, b) => a + b);
}

// Measured on Node 20: a process that has loaded fedloom, one thread of its pool, and one planned turn.
const PROCESS_BYTES = 90e6;
const THREAD_BYTES = 30e6;
const TURN_BYTES = 300;
/** The model-sized vectors that one worker uses, sums included. */
const WORKER_VECTORS = 10;

/** An estimate of the peak, without the activations of large batches. */
export function memoryOfRun(world: World, workers = availableParallelism()): number {
  const { problem, layout, settings, clients } = world;
  const method = methodOf(settings);
  const model = layout.size * bytesPerValue(layout.dtype);
  const { train, test } = problem.type === "data" ? problem.dataset : { train: undefined, test: undefined };
  const data = [train, test].reduce(
    (total, examples) => total + (examples ? examples.x.byteLength + 8 * examples.rows : 0),
    0,
  );
  const common = PROCESS_BYTES + data + workers * THREAD_BYTES + (workers + 1) * WORKER_VECTORS * model;
  if (!isFederated(method)) return common + nodeMemoryBytes(world, method, true);

  const turns = turnsPerRound(world) ?? 1;
  const { arrivals } = settings.algorithm as Partial<AsynchronousOptions>;
  const inFlight = arrivals?.type === "concurrency" ? arrivals.clients : turns;
  // The slowest turns in flight keep older models alive.
  const versions = arrivals ? Math.min(inFlight, 3 * Math.ceil(inFlight / turns)) : 0;
  const state = clientStateOffsets(world, method).end * bytesPerValue(layout.dtype);
  const kept = Math.min(Math.min(clients, turns * settings.rounds) * state, DEFAULT_STATE_BYTES);
  const collects =
    (settings.algorithm as SynchronousOptions).aggregator.type !== "mean" ||
    settings.attack?.type === "little-is-enough";
  return common + (collects ? turns : 0) * model + versions * model + inFlight * TURN_BYTES + kept + turns * state;
}
