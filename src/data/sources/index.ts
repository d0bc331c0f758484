import { namedSources } from "./named";
import { csv } from "./tables";
import { idx, npy, npz } from "./tensors";

export const sources = [...namedSources, csv, npz, npy, idx] as const;
