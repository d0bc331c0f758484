/** Trains and scores the built-in models on fedloom's own kernels. */
import type { Dataset, Examples } from "../shared/dataset";
import { invariant } from "../shared/errors";
import { alignedFloats } from "../shared/kernels";
import { runProgram } from "../shared/kernels/program";
import type { Layout } from "../shared/layout";
import { log, product } from "../shared/math";
import type { Vector } from "../shared/vectors";
import { dropoutMask, gatherBatch, gatherRows } from "./batch";
import { probedShape, type ModelPlan } from "./built-in";
import type { Batch, Engine } from "./engine";
import type { Mode } from "./layers/builder";
import { compilePass, type Pass } from "./pass";

export interface KernelEngineOptions {
  plan: ModelPlan;
  layout: Layout;
  data: Dataset;
  seed: number;
}

/** Rows are scored this many at a time. Each row's result is the same in any company. */
const SCORED_ROWS = 48;
/** Clients of every size, each trained on all its rows at once, would otherwise fill memory with programs. */
const MOST_PASSES = 256;

export function createKernelEngine({ plan, layout, data, seed }: KernelEngineOptions): Engine {
  const { outputs } = data;
  const isRegression = data.task === "regression";
  const passes: Record<Mode, Map<number, Pass>> = {
    score: new Map(),
    probe: new Map(),
    loss: new Map(),
    gradient: new Map(),
    sgd: new Map(),
  };
  let scratch = alignedFloats(0);
  // Every pass takes its input at the same offset, and views are slow to make.
  let input = scratch;

  function passFor(mode: Mode, rows: number): Pass {
    let pass = passes[mode].get(rows);
    if (pass !== undefined) return pass;
    invariant(rows > 0, "a batch to have rows");
    pass = compilePass(plan, layout, data, mode, rows);
    if (passes[mode].size >= MOST_PASSES) passes[mode].clear();
    passes[mode].set(rows, pass);
    if (pass.floats > scratch.length) {
      scratch = alignedFloats(pass.floats);
      input = scratch.subarray(pass.input);
    }
    return pass;
  }

  function checked(vector: Vector): Float32Array {
    invariant(vector.length === layout.size && vector.BYTES_PER_ELEMENT === 4, "a float32 vector of the whole model");
    return vector as Float32Array;
  }

  function writeLabels({ labels }: Pass, { y }: Examples, rows: Int32Array): void {
    const width = isRegression ? outputs : 1;
    for (let r = 0; r < rows.length; r++) {
      for (let i = 0; i < width; i++) scratch[labels + r * width + i] = y[rows[r] * width + i];
    }
  }

  function summedLoss(pass: Pass, rows: number): number {
    let total = 0;
    if (isRegression) {
      for (let i = pass.outputs; i < pass.outputs + rows * outputs; i++) total += scratch[i] * scratch[i];
      return total / outputs;
    }
    // One logarithm serves as many rows as their product can hold.
    let sums = 1;
    for (let r = 0; r < rows; r++) {
      total += scratch[pass.margins + r];
      sums *= scratch[pass.sums + r];
      if (sums < 1e200 && r < rows - 1) continue;
      total += log(sums);
      sums = 1;
    }
    return total;
  }

  function countCorrect(pass: Pass, rows: number): number {
    let correct = 0;
    for (let r = 0; r < rows; r++) {
      const logits = pass.outputs + r * outputs;
      let best = 0;
      for (let c = 1; c < outputs; c++) if (scratch[logits + c] > scratch[logits + best]) best = c;
      if (best === scratch[pass.labels + r]) correct++;
    }
    return correct;
  }

  function train(mode: Mode, weights: Vector, target: Vector, batch: Batch, rate: number): number {
    const rows = batch.rows.length;
    const pass = passFor(mode, rows);
    writeLabels(pass, data.train, batch.rows);
    gatherBatch(input, data, seed, batch);
    for (const mask of pass.masks)
      dropoutMask(scratch.subarray(mask.start, mask.end), mask.rate, seed, batch, mask.layer);
    scratch[pass.rate] = -rate;
    runProgram(pass.program, scratch, checked(weights), checked(target));
    return summedLoss(pass, rows) / rows;
  }

  return {
    lossAndGradient: (model, batch, gradient) => train("gradient", model, gradient, batch, 0),
    loss: (model, batch) => train("loss", model, model, batch, 0),
    sgd: (start, end, batches, rates) =>
      batches.map((batch, i) => train("sgd", i === 0 ? start : end, end, batch, rates[i])),
    score(model, examples, rows) {
      const score = { loss: 0, correct: 0 };
      for (let first = 0; first < rows.length; first += SCORED_ROWS) {
        const some = rows.subarray(first, first + SCORED_ROWS);
        const pass = passFor("score", some.length);
        writeLabels(pass, examples, some);
        gatherRows(input, data, examples, some);
        runProgram(pass.program, scratch, checked(model));
        score.loss += summedLoss(pass, some.length);
        if (!isRegression) score.correct += countCorrect(pass, some.length);
      }
      return score;
    },
    probe(model, values, label, gradient, inputGradient) {
      const length = product(probedShape(plan));
      invariant(values.length === length && inputGradient.length === length, `a probe of ${length} numbers`);
      const pass = passFor("probe", 1);
      scratch.fill(label, pass.labels, pass.labels + outputs);
      input.set(values);
      runProgram(pass.program, scratch, checked(model), checked(gradient));
      inputGradient.set(input.subarray(0, length));
      return summedLoss(pass, 1);
    },
  };
}
