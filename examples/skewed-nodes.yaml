# 16 nodes see one or two of the 10 kinds of clothing each. RelaySGD stays near all-reduce, also when messages are
# lost, while gossip falls far behind. Run it with `fedloom compare`.
title: 16 nodes with one or two classes each
base:
  clients: 16
  rounds: 400
  data:
    source: fashion-mnist-small
    partition: { type: shards, perClient: 1 }
  model: { type: mlp, hidden: [64] }
  local: { steps: 1, batchSize: 32, optimizer: { type: sgd, lr: 0.4 } }
  evaluate: { every: 50 }
variants:
  All-reduce: { algorithm: all-reduce }
  RelaySGD: { algorithm: relaysgd }
  RelaySGD, 1% lost: { algorithm: relaysgd, network: { messageLoss: 0.01 } }
  RelaySGD, 10% lost: { algorithm: relaysgd, network: { messageLoss: 0.1 }, local: { optimizer: { lr: 0.2 } } }
  Gossip: { algorithm: gossip, local: { optimizer: { lr: 0.1 } } }
seeds: 3
