import { combine, copy, defineDecentralized, edgeWeight, topology, z } from "fedloom/plugin";

/** Gossip that remembers how far off each neighbour was, and goes by that when a message is lost. */
export default defineDecentralized({
  name: "patient-gossip",
  options: { topology, edgeWeight, decay: z.number().min(0).max(1).default(0.9) },
  edgeState: 1,
  send({ trained }, outbox) {
    copy(outbox.toAll(), trained);
  },
  receive({ options, model }, inbox) {
    copy(model, inbox.sent());
    for (let k = 0; k < inbox.degree; k++) {
      const gap = inbox.memory(k);
      if (inbox.arrived(k)) combine(gap, [1, -1], [inbox.vector(k), inbox.sent()]);
      else combine(gap, [options.decay], [gap]);
      combine(model, [1, inbox.weight(k)], [model, gap]);
    }
  },
});
