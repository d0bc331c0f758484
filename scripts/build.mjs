// Compiles the TypeScript, then makes what ships beside it.
import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);

const compiled = spawnSync(process.execPath, [require.resolve("typescript/bin/tsc")], { stdio: "inherit" });
if (compiled.status !== 0) process.exit(1);

// Without a compiler the package still works, on its portable kernels.
const { buildAddon } = require("../dist/shared/kernels/build.js");
const { ok, message } = buildAddon();
if (!ok) console.warn(message);
