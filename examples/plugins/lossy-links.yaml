# A plug-in beside built-in methods, while messages get lost.
base:
  plugins: [./patient-gossip.ts]
  clients: 16
  rounds: 200
  data: { source: fashion-mnist-small, partition: { type: shards, perClient: 2 } }
  model: linear
  local: { steps: 1, batchSize: 32, optimizer: { type: sgd, lr: 0.05 } }
  evaluate: { every: 20 }
variants:
  Gossip: { algorithm: { type: gossip, topology: ring } }
  Patient gossip: { algorithm: { type: patient-gossip, topology: ring } }
  RelaySGD: { algorithm: { type: relaysgd, topology: double-binary-tree } }
grid: { network.messageLoss: [0, 0.1, 0.3] }
seeds: 3
