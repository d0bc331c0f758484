# A share of the 20 clients send their updates backwards, five times as large. The mean fails; robust rules hold.
title: Robust aggregation under attack
base:
  seed: 1
  clients: 20
  rounds: 20
  data:
    source: fashion-mnist-small # ships with fedloom
    partition: { type: dirichlet, alpha: 1 }
  model: linear
  local: { epochs: 1, batchSize: 25, optimizer: { type: sgd, lr: 0.05 } }
  algorithm: fedavg
  attack: { type: sign-flip, scale: 5 }
  evaluate: { every: 2 }
variants:
  Mean: { algorithm.aggregator: mean }
  Median: { algorithm.aggregator: median }
  Trimmed mean: { algorithm.aggregator: { type: trimmed-mean, trim: 0.2 } }
  Multi-Krum: { algorithm.aggregator: { type: multi-krum, attackers: 4 } }
grid: { attack.fraction: [0, 0.1, 0.2] }
seeds: 3
