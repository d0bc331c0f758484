# How much accuracy does a smaller upload cost? 40 clients with uneven data, and five ways to send their updates.
title: Accuracy against bytes
base:
  seed: 1
  clients: 40
  rounds: 60
  data:
    source: fashion-mnist-small # ships with fedloom
    partition: { type: dirichlet, alpha: 0.5 }
  model: { type: mlp, hidden: [32] }
  local: { epochs: 1, batchSize: 25, optimizer: { type: sgd, lr: 0.1 } }
  algorithm: { type: fedavg, cohort: 10 }
  evaluate: { every: 4 }
variants:
  Uncompressed:
  8 bits: { compression: { up: { type: quantize, bits: 8 } } }
  2 bits: { compression: { up: { type: quantize, bits: 2 } } }
  Top 1%: { compression: { up: { type: top-k, keep: 0.01 } } }
  Top 1% with error feedback: { compression: { up: { type: top-k, keep: 0.01 }, errorFeedback: true } }
seeds: 3
metrics: [bytesUp]
