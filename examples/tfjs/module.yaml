# A TensorFlow.js model with a loss of its own, built by a module.
seed: 1
clients: 20
rounds: 20
data:
  source: fashion-mnist-small
  partition: { type: dirichlet, alpha: 1 }
model: { type: tfjs, path: cnn.mjs }
local:
  epochs: 1
  batchSize: 20
  optimizer: { type: sgd, lr: 0.1 }
algorithm: { type: fedavg, cohort: 5 }
evaluate: { every: 5 }
