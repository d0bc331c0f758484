# With ten local steps on uneven losses, FedAvg stalls short of the optimum and FedDyn reaches it.
plugins: [./feddyn.ts]
clients: 20
rounds: 200
objective: { type: random-quadratics, heterogeneity: 1 }
local: { steps: 10, proximal: 0.1, optimizer: { type: sgd, lr: 0.5 } }
algorithm: { type: feddyn, alpha: 0.1, cohort: 10 }
