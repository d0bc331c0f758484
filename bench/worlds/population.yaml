clients: 1000000000
rounds: 150
data:
  source: fashion-mnist
  partition: { type: resample, examples: 6 }
model: linear
local: { epochs: 1, batchSize: 6, optimizer: { type: sgd, lr: 0.1 } }
algorithm: { type: fedavg, cohort: 1000 }
evaluate: { every: 100000 }
