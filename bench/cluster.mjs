// Two one-thread workers over loopback against two local threads, taken in turn: rounds a second, and bytes a round.
// Usage: node bench/cluster.mjs [EXPERIMENT] [PAIRS]. It needs valkey-server or redis-server, and two idle cores.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { fileURLToPath } from "node:url";
import { Redis } from "ioredis";
import { run } from "../dist/index.js";
import { median } from "./measure.mjs";

const TARGET = 0.7;
const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const [experiment = here("workloads/cnn.yaml"), pairs = "5"] = process.argv.slice(2);

const binary = ["valkey-server", "redis-server"].find((name) => spawnSync(name, ["--version"]).status === 0);
if (binary === undefined) throw new Error("Install valkey-server or redis-server.");

const children = [];
function start(command, args, ready) {
  const child = spawn(command, args, { cwd: tmpdir() });
  children.push(child);
  return new Promise((resolve, reject) => {
    let said = "";
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (text) => (said += text).includes(ready) && resolve());
    child.on("close", () => reject(new Error(`${command} ended: ${said}`)));
  });
}

async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

/** From the end of round 1 to the end of the last, which leaves out starting up and both evaluations. */
async function measure(options, counters = async () => [0, 0]) {
  const marks = [];
  let rounds;
  const onEvent = (event) => {
    if (event.type === "start") rounds = event.rounds;
    if (event.type === "round" && (event.round === 1 || event.round === rounds))
      marks.push({ at: performance.now(), bytes: counters() });
  };
  const { digest } = await run(experiment, { ...options, onEvent });
  const [before, after] = await Promise.all(marks.map(({ bytes }) => bytes));
  const bytes = after.map((count, i) => (count - before[i]) / (rounds - 1));
  return { digest, rate: (1000 * (rounds - 1)) / (marks[1].at - marks[0].at), bytes };
}

let client;
try {
  const port = await freePort();
  const cluster = `redis://127.0.0.1:${port}`;
  await start(binary, ["--port", port, "--bind", "127.0.0.1", "--save", ""], "Ready to accept");
  const worker = [here("../dist/cli/main.js"), "worker", "--cluster", cluster, "--workers", "1"];
  await Promise.all([0, 1].map(() => start(process.execPath, worker, "serves")));
  client = new Redis(port, "127.0.0.1");
  const counters = async () => {
    const stats = await client.info("stats");
    return ["input", "output"].map((way) => Number(new RegExp(`total_net_${way}_bytes:(\\d+)`).exec(stats)[1]));
  };

  const results = [];
  for (let pair = 0; pair < Number(pairs); pair++) {
    const [local, remote] = [await measure({ workers: 2 }), await measure({ cluster }, counters)];
    if (local.digest !== remote.digest) throw new Error(`The digests differ: ${local.digest}, ${remote.digest}.`);
    console.log(`two threads ${local.rate.toFixed(2)} rounds/s, two workers ${remote.rate.toFixed(2)} rounds/s`);
    results.push({ ratio: remote.rate / local.rate, bytes: remote.bytes });
  }
  const ratio = median(results, (result) => result.ratio);
  const [into, out] = [0, 1].map((way) => (median(results, ({ bytes }) => bytes[way]) / 1e6).toFixed(1));
  console.log(
    `median ratio ${ratio.toFixed(2)} (target ${TARGET}); a round: ${into} MB into the server, ${out} MB out`,
  );
  if (ratio < TARGET) process.exitCode = 1;
} finally {
  client?.disconnect();
  for (const child of children) child.kill("SIGKILL");
}
