/** How a worker carries out a posting's jobs: tasks of one run on lanes that keep its engine, or whole runs. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Piscina from "piscina";
import { unpack, type Parcel, type Unpacking } from "../../coordinator/cluster/parcel";
import type { Order } from "../../coordinator/cluster/wire";
import { openReply } from "../../coordinator/executors/executor";
import { processExecutor } from "../../coordinator/executors/processes";
import { threadExecutor } from "../../coordinator/executors/threads";
import { backendOf } from "../../coordinator/executors/travel";
import type { World } from "../../experiment/world";
import { processEnvironment } from "../../models/tfjs";
import { encode, type Message } from "../../shared/codec";
import { packageRoot } from "../../shared/files";
import type { KernelSet } from "../../shared/kernels";
import { bytesOf } from "../../shared/memory";
import { writesOf, type Task } from "../../shared/protocol";
import { createArena } from "./arena";
import { createLanes, within } from "./lanes";
import type { Request, WholeRun } from "./whole-run";

export interface Site {
  kernels: KernelSet;
  taskSeconds: number;
  /** The threads of a whole run. 0 keeps it on its lane. */
  workers: number;
  worldOf(parcel: Parcel): Promise<World>;
  fetch: Unpacking["fetch"];
}

export interface Crew {
  /** `deliver` must be done with the outputs when it settles. */
  perform<T>(
    order: Order,
    signal: AbortSignal,
    deliver: (result: unknown, outputs: Uint8Array[]) => Promise<T>,
  ): Promise<T>;
  close(): Promise<unknown>;
}

/** Building an engine is no part of a task, so a short limit on tasks does not hold for it. */
const START_SECONDS = 300;

export function taskCrew(site: Site): Crew {
  const { kernels, taskSeconds, fetch } = site;
  let world: World | undefined;
  const lanes = createLanes(async (index) => {
    const setup = { world: world as World, kernels };
    const backend = backendOf(setup.world);
    const executor =
      backend?.name === "native"
        ? processExecutor(setup, 1, () => processEnvironment(backend, index))
        : await threadExecutor(setup, 1);
    return { executor, arena: createArena(), isReady: false, close: () => executor.close() };
  });
  return {
    close: () => lanes.close(),
    async perform(order, signal, deliver) {
      // All tasks of a posting belong to one run.
      world ??= await site.worldOf(order.world);
      return lanes.use(async (lane) => {
        const { executor, arena } = lane;
        if (!lane.isReady) await within(executor.run({ kind: "ready" }), Math.max(taskSeconds, START_SECONDS), signal);
        lane.isReady = true;
        arena.reset();
        const task = (await unpack(order.task, { fetch, allocate: arena.allocate })) as Task;
        return deliver(await within(executor.run(task), taskSeconds, signal), writesOf(task).map(bytesOf));
      });
    },
  };
}

export function runCrew(site: Site): Crew {
  const { kernels, workers, taskSeconds, fetch } = site;
  const lanes = createLanes(() => {
    const pool = new Piscina<Message, Message>({
      filename: join(packageRoot, "dist", "study", "cluster", "whole-run.js"),
      name: "serve",
      minThreads: 1,
      maxThreads: 1,
      recordTiming: false,
    });
    // A thread that dies at work rejects its run.
    pool.on("error", () => undefined);
    return Promise.resolve({ pool, close: () => pool.destroy() });
  });
  return {
    close: () => lanes.close(),
    async perform(order, signal, deliver) {
      const [world, run] = [await site.worldOf(order.world), (await unpack(order.task, { fetch })) as WholeRun];
      const scratch = mkdtempSync(join(tmpdir(), "fedloom-run-"));
      try {
        const request = encode({ world, run, scratch, kernels, workers } satisfies Request, true);
        const { result } = await lanes.use(({ pool }) =>
          within(pool.run(request), taskSeconds, signal).then(openReply),
        );
        return await deliver(result, []);
      } finally {
        rmSync(scratch, { recursive: true, force: true });
      }
    },
  };
}
