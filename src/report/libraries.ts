/**
 * Loads Observable Plot and linkedom on first use. Both need ES modules, which `require` refuses under jest and before
 * Node 20.19. So each is evaluated from the single-file build that it ships, which is also the quickest way in.
 */
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { compileFunction } from "node:vm";
import type * as PlotModule from "@observablehq/plot";
import { invariant } from "../shared/errors";

export type Plot = typeof PlotModule;

interface Libraries {
  Plot: Plot;
  document: unknown;
}

let loaded: Libraries | undefined;

function universalModule(filename: string, dependency?: object): object {
  const exports = {};
  const evaluate = compileFunction(readFileSync(filename, "utf8"), ["exports", "module", "require"], { filename });
  (evaluate as (exports: object, module: object, require: () => unknown) => void)(exports, {}, () => dependency);
  return exports;
}

function emptyDocument(): unknown {
  const filename = join(dirname(require.resolve("linkedom/package.json")), "worker.js");
  const source = readFileSync(filename, "utf8");
  const end = source.lastIndexOf("\nexport {");
  invariant(end > 0, "linkedom's bundle to end with its exports");
  const body = `"use strict";${source.slice(0, end)}\nreturn parseHTML("<html></html>").document;`;
  return (compileFunction(body, [], { filename }) as () => unknown)();
}

export function libraries(): Libraries {
  if (loaded !== undefined) return loaded;
  const plot = require.resolve("@observablehq/plot");
  const d3 = require.resolve("d3", { paths: [dirname(plot)] });
  // Every release has its builds in dist/, but some have their entry point in src/.
  const build = (entry: string, name: string): string => join(dirname(entry), "..", "dist", name);
  const Plot = universalModule(build(plot, "plot.umd.min.js"), universalModule(build(d3, "d3.min.js"))) as Plot;
  return (loaded = { Plot, document: emptyDocument() });
}
