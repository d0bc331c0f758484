# Devices differ widely in speed. A FedAvg round waits for the slowest of its cohort, and FedBuff waits for nobody.
# Every variant has 20 clients at work at once. Run it with `fedloom compare`.
title: FedBuff against FedAvg on uneven devices
base:
  clients: 200
  rounds: 1000
  data:
    source: fashion-mnist-small
    partition: { type: dirichlet, alpha: 0.5 }
  model: { type: mlp, hidden: [64] }
  local: { epochs: 1, batchSize: 10, optimizer: { type: sgd, lr: 0.1 } }
  devices: { secondsPerExample: { type: log-normal, median: 0.1, sigma: 1 }, uploadMbps: 5, downloadMbps: 20 }
  evaluate: { every: 5 }
  stop: { target: { deployedAccuracy: 0.75 } }
variants:
  FedAvg: { algorithm: { type: fedavg, cohort: 20 } }
  FedAvg, first 15 of 20: { algorithm: { type: fedavg, cohort: 15, overSelection: 1.33 } }
  FedBuff:
    algorithm: { type: fedbuff, buffer: 10, arrivals: { type: concurrency, clients: 20 }, staleness: polynomial }
seeds: 3
target: { deployedAccuracy: 0.75 }
rankBy: simulatedSeconds
