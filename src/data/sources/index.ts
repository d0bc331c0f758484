import { arrays } from "./arrays";
import { cifar } from "./cifar";
import { leaf } from "./leaf";
import { namedSources } from "./named";
import { csv, jsonl, parquet, tsv } from "./tables";
import { idx, npy, npz } from "./tensors";
import { text } from "./text";

export const sources = [...namedSources, csv, tsv, jsonl, parquet, npz, npy, idx, cifar, leaf, text, arrays] as const;
