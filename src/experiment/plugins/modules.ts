/** Evaluates plug-in code from text, so that threads and other machines need neither the files nor a compiler. */
import { createRequire } from "node:module";
import { compileFunction } from "node:vm";
import { InputError, messageOf } from "../../shared/errors";
import * as kit from "./kit";

export interface PluginFile {
  /** Absolute, on the machine where it was read. */
  path: string;
  source: string;
  /** As CommonJS. */
  code: string;
  /** The file that each relative import names, as an index. */
  imports: Record<string, number>;
}

/** Returns each entry's exports. `find` supplies a file that has not been read yet. */
export function evaluate(
  files: readonly PluginFile[],
  entries: readonly number[],
  find?: (importer: PluginFile, id: string) => number,
): unknown[] {
  const modules = new Map<number, { exports: unknown }>();

  function importFrom(file: PluginFile, id: string): unknown {
    if (id === "fedloom/plugin") return kit;
    if (id === "fedloom") throw new InputError(`${file.path}: a plug-in imports from "fedloom/plugin", not "fedloom".`);
    if (!id.startsWith(".")) return createRequire(file.path)(id);
    if (find !== undefined) file.imports[id] ??= find(file, id);
    if (id in file.imports) return load(file.imports[id]);
    throw new InputError(`${file.path}: import ${id} at the top of the file, so that it travels with the plug-in.`);
  }

  function load(index: number): unknown {
    const [file, module] = [files[index], modules.get(index) ?? { exports: {} }];
    if (modules.has(index)) return module.exports;
    modules.set(index, module);
    try {
      const body = compileFunction(file.code, ["exports", "module", "require"], { filename: file.path });
      body.call(undefined, module.exports, module, (id: string) => importFrom(file, id));
    } catch (error) {
      if (error instanceof InputError) throw error;
      throw new InputError(`${file.path}: the plug-in failed to load: ${messageOf(error).split("\n")[0]}`);
    }
    return module.exports;
  }

  const exported = entries.map(load);
  find = undefined;
  return exported;
}
