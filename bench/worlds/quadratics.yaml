clients: 100000
rounds: 200
objective: { type: random-quadratics, dimensions: 10 }
local: { steps: 1, optimizer: { type: sgd, lr: 0.5 } }
algorithm: { type: relaysgd, topology: binary-tree }
evaluate: { every: 100000 }
