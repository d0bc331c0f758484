import { combine, defineFederated, sum, z } from "fedloom/plugin";

/** FedDyn (Acar et al., 2021): each client tilts its loss until its own optimum is the common one. */
export default defineFederated({
  name: "feddyn",
  options: { alpha: z.number().positive().default(0.1), weighting: z.literal("uniform").default("uniform") },
  // The sum of a client's deltas so far, and the mean of those sums over all clients.
  clientState: ["history"],
  serverMemory: ["history"],
  refuse: ({ alpha }, local) => (local.proximal === alpha ? undefined : `set local.proximal to alpha, ${alpha}.`),
  turn({ options, start, model, state, scratch, train }) {
    combine(scratch, [-options.alpha], [state.history]);
    train(scratch);
    combine(state.history, [1, 1, -1], [state.history, start, model]);
  },
  step({ gradient, memory, reports, clients, optimize }) {
    combine(memory.history, [1, reports / clients], [memory.history, gradient]);
    sum(gradient, gradient, memory.history);
    optimize(gradient);
  },
});
