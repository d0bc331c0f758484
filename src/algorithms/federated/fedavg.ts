import { defineFederated } from "./define";

/**
 * FedAvg (McMahan et al., 2017), with the combined delta given to a server optimizer (Reddi et al., 2021).
 * That is what the synchronous loop does unless a method says otherwise.
 */
export const fedavg = defineFederated({ name: "fedavg", options: {} });
