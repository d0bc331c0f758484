# A model.json under a decentralized method. It has no weight files, so its weights follow the seed.
seed: 1
clients: 8
rounds: 200
data:
  source: fashion-mnist-small
  partition: { type: dirichlet, alpha: 1 }
model: { type: tfjs, path: model.json }
local:
  steps: 1
  batchSize: 32
  optimizer: { type: sgd, lr: 0.2 }
algorithm: { type: relaysgd, topology: double-binary-tree }
evaluate: { every: 50 }
