# How much does one private round really leak? A designed canary attacks rounds 10 and 20.
clients: 500
rounds: 20
data:
  source: fashion-mnist-small
  partition: { type: dirichlet, alpha: 0.5 }
  unseenClients: 64 # the canary is designed on these
model: linear
local: { batchSize: full, optimizer: { type: sgd, lr: 0.05 } }
algorithm: { type: fedavg, cohort: 100 }
privacy: { clipNorm: 0.1, noiseMultiplier: 1 }
audit: { rounds: [10, 20], trials: 1000 }
