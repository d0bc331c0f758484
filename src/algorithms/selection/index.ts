import { choice } from "../../shared/schema";
import { bySizeSelection, diverseSelection, highLossSelection } from "./active";
import { poissonSelection, roundRobinSelection, sequentialSelection, uniformSelection } from "./passive";

export const selectionRules = [
  uniformSelection,
  poissonSelection,
  sequentialSelection,
  roundRobinSelection,
  bySizeSelection,
  highLossSelection,
  diverseSelection,
];

export const selectionSchema = choice(
  "selection",
  selectionRules.map(({ schema }) => schema),
);
