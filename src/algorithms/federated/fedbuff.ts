import { count, positive } from "../../shared/schema";
import { defineAsynchronous } from "./define";
import { reduction } from "./options";

/** FedBuff (Nguyen et al., 2022), with FederatedScope's "time up" trigger as an option. */
export const fedbuff = defineAsynchronous({
  name: "fedbuff",
  options: {
    buffer: count.optional().describe("Step after so many reports."),
    timerSeconds: positive.optional().describe("Step so long after the last step, with whatever has arrived."),
    reduction,
  },
  refuse: ({ buffer, timerSeconds }) => ((buffer ?? timerSeconds) ? undefined : "give buffer, timerSeconds or both."),
  trigger: ({ buffer, timerSeconds }) => ({ reports: buffer, seconds: timerSeconds }),
});
