/** The layers that an experiment can list. Each behaves as its namesake in torch.nn. */
import { z } from "zod";
import { choice, count, fraction, probability, variant, wholeNumber, type Choice } from "../../shared/schema";

const bias = z.boolean().default(true).describe("Whether to add a learned bias.");
const window = {
  size: count.describe("The side of the square window, in pixels."),
  stride: count.optional().describe("Pixels from one window to the next. By default its size."),
};

const plainLayers = [
  variant("dense", {
    units: count.optional().describe("The output width. By default the data's number of classes or targets."),
    bias,
  }),
  variant("conv", {
    filters: count.describe("The number of output channels."),
    kernel: count.describe("The side of the square kernel, in pixels."),
    stride: count.default(1).describe("Pixels from one window to the next."),
    padding: wholeNumber.default(0).describe("Pixels of zeros around the input."),
    bias,
  }),
  variant("relu", {}),
  variant("tanh", {}),
  variant("max-pool", window),
  variant("avg-pool", window),
  variant("global-avg-pool", {}),
  variant("flatten", {}),
  variant("dropout", { rate: fraction.default(0.5).describe("The share of values zeroed in training.") }),
  variant("group-norm", { groups: count.describe("The number of channel groups, each normalised on its own.") }),
  variant("layer-norm", {}),
  variant("batch-norm", {
    momentum: probability.default(0.1).describe("The weight of each batch in the running statistics."),
  }),
  variant("embedding", {
    vocabulary: count.describe("The number of token ids, which start at 0."),
    size: count.describe("The length of each token's vector."),
  }),
  variant("lstm", {
    units: count.describe("The length of the hidden state."),
    layers: count.default(1).describe("The number of stacked LSTMs."),
  }),
];

type PlainSchema = Choice<(typeof plainLayers)[number]>;
export type PlainLayer = z.output<PlainSchema>;

export interface Residual<Inner> {
  type: "residual";
  layers: Inner[];
  shortcut?: Inner[];
}

export type Layer = PlainLayer | Residual<Layer>;
export type LayerInput = z.input<PlainSchema> | Residual<LayerInput>;

const nested: z.ZodType<Layer, LayerInput> = z.lazy(() => layer);

export const layer: z.ZodType<Layer, LayerInput> = choice("layer", [
  ...plainLayers,
  variant("residual", {
    layers: z.array(nested).min(1).describe("The layers whose output is added to the block's input."),
    shortcut: z.array(nested).optional().describe("Layers that the input passes through before it is added."),
  }),
]);
