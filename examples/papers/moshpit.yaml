# The averaging experiment of Ryabinin et al. (2021), "Moshpit SGD": how many rounds of averaging in groups of 32
# bring the nodes' values together, when the grid is not full and nodes sit rounds out. docs/papers.md has the results.
title: Moshpit averaging
base:
  rounds: 50
  objective: consensus
  algorithm: { type: moshpit, groupSize: 32, dimensions: 2 }
  evaluate: { every: 1 }
  stop: { target: { consensus: 1e-9 } }
variants:
  1024 nodes: { clients: 1024 }
  900 nodes: { clients: 900 }
  900 nodes, 1% out: { clients: 900, network: { sitOut: 0.01 } }
  768 nodes, 0.5% out: { clients: 768, network: { sitOut: 0.005 } }
  512 nodes: { clients: 512 }
seeds: 30
target: { consensus: 1e-9 }
