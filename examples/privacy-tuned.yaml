# What does epsilon 4 cost once both sides are tuned? The clip norm matters as much as the learning rate.
title: The cost of epsilon 4
base:
  seed: 1
  clients: 2000
  rounds: 150
  data: { source: fashion-mnist-small }
  model: linear
  local: { epochs: 1, batchSize: 3, optimizer: { type: sgd, lr: 0.03 } }
  algorithm: { type: fedavg, cohort: 200, selection: poisson, server: { type: sgd, momentum: 0.9 } }
  evaluate: { every: 25 }
variants:
  Epsilon 4:
    privacy: { level: client, clipNorm: 0.1, epsilon: 4, delta: 0.00001 }
    tune: { keys: { privacy.clipNorm: { from: 0.02, to: 0.5 } } }
  No privacy:
tune: { keys: { local.optimizer.lr: { from: 0.005, to: 0.2 } }, trials: 12 }
seeds: 5
