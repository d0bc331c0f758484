/** The built-in methods. */
import { choice } from "../shared/schema";
import { adPsgd } from "./decentralized/ad-psgd";
import { allReduce } from "./decentralized/all-reduce";
import { choco } from "./decentralized/choco";
import { d2 } from "./decentralized/d2";
import type { GroupMethod, NeighborMethod, PairwiseMethod } from "./decentralized/define";
import { exactDiffusion } from "./decentralized/exact-diffusion";
import { gossip } from "./decentralized/gossip";
import { gradientTracking } from "./decentralized/gradient-tracking";
import { moshpit } from "./decentralized/moshpit";
import { pushSum } from "./decentralized/push-sum";
import { quasiGlobalMomentum } from "./decentralized/quasi-global-momentum";
import { relaysgd } from "./decentralized/relaysgd";
import { relaysumGrad } from "./decentralized/relaysum-grad";
import { relaysumMix } from "./decentralized/relaysum-mix";
import type { AsynchronousMethod, FederatedMethod } from "./federated/define";
import { fedasync } from "./federated/fedasync";
import { fedavg } from "./federated/fedavg";
import { fedbuff } from "./federated/fedbuff";
import { scaffold } from "./federated/scaffold";

export type Method = { name: string } & (
  | ({ kind: "synchronous" } & FederatedMethod)
  | ({ kind: "asynchronous" } & AsynchronousMethod)
  | ({ kind: "neighbors" } & NeighborMethod)
  | ({ kind: "groups" } & GroupMethod)
  | ({ kind: "pairwise" } & PairwiseMethod)
);

export const methods = [
  fedavg,
  scaffold,
  fedbuff,
  fedasync,
  allReduce,
  gossip,
  quasiGlobalMomentum,
  gradientTracking,
  d2,
  exactDiffusion,
  pushSum,
  choco,
  relaysgd,
  relaysumGrad,
  relaysumMix,
  moshpit,
  adPsgd,
];

export const algorithmSchema = choice(
  "algorithm",
  methods.map(({ schema }) => schema),
);
