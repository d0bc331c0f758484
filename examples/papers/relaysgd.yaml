# Figure 2 of Vogels et al. (2021), "RelaySum for Decentralized Deep Learning on Heterogeneous Data":
# how many rounds each method needs on random quadratics as the network grows. docs/papers.md has the results.
title: RelaySGD on random quadratics
base:
  rounds: 15000
  objective: { type: random-quadratics, dimensions: 10, distance: 100, heterogeneity: 1 }
  evaluate: { every: 1, drift: false }
  # A run goes on until it is a thousand times below the target, to show that it stays there.
  stop: { target: { suboptimality: 5e-10 } }
variants:
  All-reduce: { algorithm: all-reduce }
  RelaySGD, binary tree: { algorithm: { type: relaysgd, topology: binary-tree } }
  RelaySGD, chain: { algorithm: { type: relaysgd, topology: chain } }
  D², ring: { algorithm: { type: d2, topology: ring } }
  Gradient tracking, ring: { algorithm: { type: gradient-tracking, topology: ring } }
grid: { clients: [6, 12, 24, 48, 96] }
seeds: 10
tune:
  keys: { local.optimizer.lr: { from: 0.01, to: 4 } }
  trials: 16
  perSeed: true
target: { suboptimality: 5e-7 } # the paper's 1e-6: its loss has no factor ½
reach: stay
statistic: median
