/** From a study file to the experiments that it stands for. */
import { isAbsolute, dirname, join, parse } from "node:path";
import {
  isMapping,
  parseSource,
  readSource,
  sourceOf,
  withChanges,
  withKey,
  type Mapping,
  type Source,
} from "../../experiment/source";
import { InputError } from "../../shared/errors";
import { flatten, keyLayer, merged } from "./layers";
import { folderNamer, labelOf, valueText } from "./names";
import { isStudyKey, studySchema, type Space, type Study, type StudySettings } from "./schema";
import { extremesOf } from "./search";

/** One variant in one cell of the grid. */
export interface Entry {
  variant: string;
  cell: Mapping;
  /** Where its runs lie, under runs/ in a study folder. Cells that make no difference to a variant share one. */
  folder: string;
  /** With absolute paths, and any value at the keys that are tuned. */
  experiment: Mapping;
  spaces: Record<string, Space>;
}

export interface Plan extends Pick<StudySettings, "target" | "reach" | "rankBy" | "metrics" | "statistic"> {
  title: string;
  seeds: number[];
  tune: Omit<StudySettings["tune"], "keys">;
  entries: Entry[];
}

/** A plan, and what tells where a key of the study or of an entry was written. */
export interface LocatedPlan {
  plan: Plan;
  locate: Source["locate"];
  locateIn: (entry: number) => Source["locate"];
  warnings: string[];
}

const MAX_ENTRIES = 10_000;

/** One entry for each set of runs. */
export const distinct = <E extends Entry>(entries: readonly E[]): E[] => {
  const seen = new Set<string>();
  return entries.filter(({ folder }) => !seen.has(folder) && seen.add(folder));
};

export const withKeys = (tree: Mapping, changes: Mapping): Mapping =>
  Object.entries(changes).reduce((changed, [key, value]) => withKey(changed, key, value), tree);

/** Under these, a name may hold dots of its own. */
const DOTTED = /^(grid|tune\.keys|variants\..+\.tune\.keys)\.(.+?)(?:(?<=keys\..+)\.(from|to|scale|whole|widen))?$/;

function withStudyChange(source: Source, key: string, value: unknown): Source {
  const [, holder, name, field] = DOTTED.exec(key) ?? [];
  if (holder === undefined) return withChanges(source, { [key]: value });
  const found = holder.split(".").reduce<unknown>((node, part) => (isMapping(node) ? node[part] : {}), source.value);
  const all = isMapping(found) ? { ...found } : {};
  const changed = { ...all, [name]: field === undefined ? value : withKey(all[name] as Mapping, field, value) };
  // In a variant, null means that the key is not tuned.
  const kept = Object.entries(changed).filter(([, each]) => each !== null || holder.startsWith("variants"));
  const path = [...holder.split("."), name];
  return {
    ...withChanges(source, { [holder]: Object.fromEntries(kept) }),
    locate: (at) => (path.every((part, i) => part === at[i]) ? `--set ${key}: ` : source.locate(at)),
  };
}

const within = (source: Source, path: string[], value: Mapping): Source => ({
  value,
  directory: source.directory,
  locate: (inner) => source.locate([...path, ...inner]),
});

function cellsOf(grid: StudySettings["grid"]): Mapping[] {
  return Object.entries(grid).reduce<Mapping[]>(
    (cells, [key, values]) => cells.flatMap((cell) => values.map((value) => ({ ...cell, [key]: value }))),
    [{}],
  );
}

const covers = (outer: string, inner: string): boolean => `${inner}.`.startsWith(`${outer}.`);

/** Refuses a key that another would silently overwrite. Each comes with its source, in the order of application. */
function checkApart(keys: { key: string; where: string; role: string }[]): void {
  for (const [i, { key, where, role }] of keys.entries()) {
    if (key === "seed") throw new InputError(`${where}seed: all variants meet the same seeds. List them in \`seeds\`.`);
    const lost = keys.slice(0, i).find((earlier) => covers(key, earlier.key));
    if (lost) throw new InputError(`${where}${key} is ${role}, and ${lost.key} is ${lost.role}. Keep one of the two.`);
  }
}

function seedsOf({ seeds }: StudySettings, base: Source): number[] {
  if (Array.isArray(seeds)) return seeds;
  const { seed = 0 } = base.value;
  if (typeof seed !== "number" || !Number.isSafeInteger(seed) || seed < 0)
    throw new InputError(`${base.locate(["seed"])}seed: give a whole number, 0 or more.`);
  return Array.from({ length: seeds }, (_, i) => seed + i);
}

/** Every dotted key that has a value. */
function leavesOf(tree: Mapping, prefix = ""): [key: string, value: unknown][] {
  return Object.entries(tree).flatMap(([key, value]) =>
    isMapping(value) && Object.keys(value).length > 0 ? leavesOf(value, `${prefix}${key}.`) : [[prefix + key, value]],
  );
}

async function entryOf(
  { study, settings, base, everywhere }: { study: Source; settings: StudySettings; base: Source; everywhere: Mapping },
  variant: string,
  wholeCell: Mapping,
): Promise<{ source: Source; spaces: Entry["spaces"]; cell: Mapping; warnings: string[] }> {
  const { tune, ...changes } = settings.variants?.[variant] ?? {};
  const leaves = leavesOf(changes);
  // A baseline that removes a part, such as `privacy: null`, is left out of the grid and the search within that part.
  const applying = (values: Mapping): Mapping =>
    Object.fromEntries(
      Object.entries(values).filter(([key]) => !leaves.some(([own, value]) => value === null && covers(own, key))),
    );
  const cell = applying(wholeCell);
  const all = Object.entries({ ...applying(settings.tune.keys), ...tune?.keys });
  const spaces = Object.fromEntries(all.filter((pair): pair is [string, Space] => pair[1] !== null));

  const isDotted = (key: string): boolean => /[.[]/.test(key);
  const part = (dotted: boolean): Mapping =>
    Object.fromEntries(Object.entries(changes).filter(([key]) => isDotted(key) === dotted));
  const own = within(study, ["variants", variant], part(false));
  const keyed = (values: Mapping, role: string, where: (key: string) => string) =>
    Object.entries(values).map(([key, value]) => ({ key, value, role, where: where(key) }));
  const keys = [
    ...keyed(cell, "in the grid", (key) => study.locate(["grid", key])),
    ...keyed(applying(everywhere), "given by --set", (key) => `--set ${key}: `),
    ...keyed(extremesOf(spaces)[0], "tuned", (key) =>
      (tune && key in tune.keys ? own : study).locate(["tune", "keys", key]),
    ),
  ];
  checkApart([...keyed("seed" in changes ? { seed: 0 } : {}, "", () => own.locate(["seed"])), ...keys]);
  const warnings = keys
    .filter(({ key }) => !(key in everywhere) && leaves.some(([leaf]) => covers(key, leaf)))
    .map(({ key, role }) => `${own.locate([])}${variant} sets ${key}, which is ${role}, so its own value is not used.`);

  const applied = [...keyed(part(true), "", (key) => own.locate([key])), ...keys];
  const layers = [base, own, ...applied.map(({ key, value, where }) => keyLayer(key, value, study.directory, where))];
  const value = applied.reduce(
    // Removing a key must not bring its parent into being, as `compression.up: null` would.
    (tree, { key, value }) =>
      value === null && !leavesOf(tree).some(([leaf]) => covers(key, leaf) || covers(leaf, key))
        ? tree
        : withKey(tree, key, value),
    merged(base.value, own.value) as Mapping,
  );
  const source = await flatten(layers, value, `in ${labelOf({ variant, cell })}, `);
  return { source, spaces, cell, warnings };
}

const namesKeys = ({ tune, variants = {} }: StudySettings): boolean =>
  Object.keys(tune.keys).length > 0 || Object.values(variants).some((variant) => variant?.tune);

/** `set` changes the study's keys. One that is an experiment's changes every variant. */
export async function planOf(input: Study | string, set: Mapping = {}): Promise<LocatedPlan> {
  let study = sourceOf(input);
  const [inBase, everywhere]: Mapping[] = [{}, {}];
  for (const [key, value] of Object.entries(set)) {
    if (key.startsWith("base.")) inBase[key.slice("base.".length)] = value;
    else if (key === "seed") inBase.seed = value;
    else if (isStudyKey(key.split(".")[0])) study = withStudyChange(study, key, value);
    else everywhere[key] = value;
  }
  if (!("base" in study.value) && ("algorithm" in study.value || "rounds" in study.value)) {
    throw new InputError(
      `${study.locate([])}this is an experiment, for \`fedloom run\`. A study names it as its \`base\`, and lists \`variants\`.`,
    );
  }
  const settings = parseSource(studySchema, study);
  const { base: given, variants = { base: {} }, grid, target, reach, rankBy, metrics, statistic } = settings;
  const folder = typeof input === "string" ? dirname(input) : ".";
  const base = withChanges(
    isMapping(given) ? within(study, ["base"], given) : readSource(isAbsolute(given) ? given : join(folder, given)),
    inBase,
  );
  const size = Object.values(grid).reduce((total, { length }) => total * length, Object.keys(variants).length);
  if (size > MAX_ENTRIES)
    throw new InputError(`${study.locate(["grid"])}grid: it makes ${size} experiments. Keep to ${MAX_ENTRIES}.`);

  const [entries, sources, warnings]: [Entry[], Source[], string[]] = [[], [], []];
  const [folders, nameFolder] = [new Map<string, string>(), folderNamer()];
  for (const cell of cellsOf(grid)) {
    for (const variant of Object.keys(variants)) {
      const made = await entryOf({ study, settings, base, everywhere }, variant, cell);
      const id = JSON.stringify([variant, made.cell]);
      const name = folders.get(id) ?? nameFolder([variant, ...Object.values(made.cell).map(valueText)].join(" "));
      folders.set(id, name);
      entries.push({ variant, cell, folder: name, experiment: made.source.value, spaces: made.spaces });
      sources.push(made.source);
      warnings.push(...made.warnings);
    }
  }
  if (study.value.tune !== undefined && !namesKeys(settings))
    throw new InputError(
      `${study.locate(["tune"])}tune.keys: name what to tune, such as { local.optimizer.lr: { from: 0.01, to: 1 } }.`,
    );
  const { trials, by, seed, perSeed, validation, abandon } = settings.tune;
  const tune = { trials, by, seed, perSeed, validation, abandon };
  const title = settings.title ?? (typeof input === "string" ? parse(input).name : "Study");
  const plan = { title, seeds: seedsOf(settings, base), tune, target, reach, rankBy, metrics, statistic, entries };
  return {
    plan,
    locate: (path) => study.locate(path),
    locateIn: (entry) => (path) => sources[entry].locate(path),
    warnings,
  };
}
