base:
  plugins: [./patient-gossip.ts]
  clients: 4
  rounds: 5
  objective: points
variants:
  Gossip: { algorithm: gossip }
  Mine: { algorithm: patient-gossip }
seeds: 2
