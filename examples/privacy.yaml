# What does privacy cost in accuracy? 2,000 clients hold 3 pictures each. The server's noise is chosen so that the whole
# run spends the budget epsilon, for any one client.
title: Accuracy against epsilon
base:
  seed: 1
  clients: 2000
  rounds: 50
  data: { source: fashion-mnist-small } # ships with fedloom
  model: linear
  local: { epochs: 1, batchSize: 3, optimizer: { type: sgd, lr: 0.1 } }
  algorithm: { type: fedavg, cohort: 200, selection: poisson }
  privacy: { level: client, clipNorm: 0.5, delta: 0.0001 }
  evaluate: { every: 5 }
variants:
  Private:
  No privacy: { privacy: null } # the grid makes no difference to this one, so it runs once
grid: { privacy.epsilon: [0.05, 0.1, 0.25, 0.5, 1, 4] }
seeds: 3
