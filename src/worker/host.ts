/** Runs tasks for one world, wherever that is: in a thread, a child process, or the coordinator itself. */
import { isFederated } from "../experiment/checks";
import type { NodeMemory } from "../experiment/node-memory";
import { methodOf, type World } from "../experiment/world";
import type { Engine } from "../models/engine";
import { createObjectiveEngine } from "../models/objectives";
import { createEngine } from "../models/prepare";
import { invariant } from "../shared/errors";
import { activeKernels, useKernels, type KernelSet } from "../shared/kernels";
import type { Results, Task } from "../shared/protocol";
import { hostNodes, trainNodes } from "./nodes";
import { createScorer } from "./scoring";
import { createTrainer } from "./trainer";
import { hostTurns } from "./turns";

export interface Setup {
  world: World;
  kernels: KernelSet;
  nodes?: NodeMemory;
  /** This host only passes messages between nodes that are trained elsewhere. */
  withoutEngine?: boolean;
}

export interface Host {
  run(task: Task): Results[Task["kind"]];
  dispose(): void;
}

function engineOf({ problem, layout, settings }: World): Engine | Promise<Engine> {
  if (problem.type === "objective") return createObjectiveEngine(problem.objective, settings.seed);
  return createEngine(problem.recipe, layout, problem.dataset, settings.seed);
}

function needed<T>(part: T | undefined, task: Task): T {
  invariant(part, `a host that can run ${task.kind} tasks`);
  return part;
}

export async function createHost({ world, kernels, nodes: memory, withoutEngine }: Setup): Promise<Host> {
  useKernels(kernels);
  const method = methodOf(world.settings);
  const engine = withoutEngine ? undefined : await engineOf(world);
  const trainer = engine && createTrainer(world, engine);
  const scorer = engine && trainer && createScorer(world, engine, trainer);
  const turns = trainer && isFederated(method) ? hostTurns(world, method, trainer) : undefined;
  const nodes =
    memory && (method.kind === "neighbors" || method.kind === "groups") ? hostNodes(world, method, memory) : undefined;

  return {
    run(task) {
      // Several runs can share a thread, each with its own kernels.
      useKernels(kernels);
      switch (task.kind) {
        case "ready":
          return { kernels: activeKernels() };
        case "turns":
          return needed(turns, task)(task);
        case "train":
          return trainNodes(world, needed(trainer, task), task.turns);
        case "nodes":
          return needed(nodes, task).step(task, trainer);
        case "average":
          needed(nodes, task).average(task);
          return {};
        case "score":
          return needed(scorer, task).score(task);
        case "clients":
          return needed(scorer, task).clients(task);
        case "gradients":
          return needed(scorer, task).gradients(task);
      }
    },
    dispose: () => engine?.dispose?.(),
  };
}
