# A million phones with uneven data and speeds train for up to a day, asynchronously and under client-level privacy.
clients: 1000000
data:
  source: fashion-mnist # fashion-mnist-small needs no download
  partition: { type: resample, alpha: 0.1, examples: { type: log-normal, median: 30, sigma: 1 } }
model: { type: mlp, hidden: [64] }
local: { epochs: 1, batchSize: 10, optimizer: { type: sgd, lr: 0.05, schedule: { type: cosine, warmupRounds: 20 } } }
algorithm:
  {
    type: fedbuff,
    buffer: 500,
    arrivals: { type: concurrency, clients: 5000 },
    staleness: { type: polynomial, exponent: 0.5 },
  }
devices:
  { secondsPerExample: { type: log-normal, median: 0.05, sigma: 0.8 }, uploadMbps: 5, downloadMbps: 20, dropout: 0.05 }
network: { latencySeconds: 0.04, messageLoss: 0.01, serverMbps: 10000 }
privacy: { level: client, clipNorm: 0.5, epsilon: 4, delta: 0.000001 }
rounds: 1000
stop: { simulatedSeconds: 86400 }
