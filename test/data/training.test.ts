import seedrandom from "seedrandom";
import { fedloom, write } from "../support/cli";
import { inspect, run } from "../support/library";

test("a character LSTM learns a text file, federated", async () => {
  const train = write("verse.txt", "the quick brown fox jumps over the lazy dog. ".repeat(30));
  const { metrics } = await run({
    clients: 4,
    rounds: 30,
    data: { source: { type: "text", train, length: 8 } },
    model: { type: "char-lstm", units: 32, layers: 1 },
    local: { steps: 5, batchSize: 16, optimizer: { type: "adam", lr: 0.02 } },
    algorithm: "fedavg",
  });
  expect(metrics[0].testAccuracy).toBeLessThan(0.3);
  expect(metrics.at(-1)!.testAccuracy).toBeGreaterThan(0.9);
});

test("a spreadsheet's table, with a client column and text labels, trains as it is", async () => {
  const random = seedrandom("wards");
  const rows = Array.from({ length: 400 }, (_, row) => {
    const [fever, smokes] = [36 + 4 * random(), random() < 0.5];
    const outcome = fever + Number(smokes) > 38.5 ? "ill" : "well";
    return `Ward ${"ABCD"[row % 4]};${fever.toFixed(2).replace(".", ",")};${smokes ? "yes" : "no"};${outcome}\r\n`;
  });
  write("wards.csv", `\uFEFFWard;Fever;Smokes;Outcome\r\n${rows.join("")}`);
  const file = write("wards.yaml", {
    rounds: 30,
    data: { source: { type: "csv", train: "wards.csv", label: "outcome", client: "ward" }, normalize: true },
    model: "linear",
    local: { optimizer: { lr: 0.5 } },
    algorithm: "fedavg",
  });
  const { metrics } = JSON.parse((await fedloom("run", file, "--json")).stdout);
  expect(metrics.reports).toBe(4);
  expect(metrics.testAccuracy).toBeGreaterThan(0.9);
});

test("numbers that are named like an id, or count upwards, get a warning", async () => {
  const rows = Array.from({ length: 40 }, (_, row) => `${(row * 7) % 5},${100 + 2 * row},${row % 3},${row % 2}\n`);
  const source = { type: "csv", train: write("ids.csv", `patientId,visit,acid,label\n${rows.join("")}`) };
  const experiment = { clients: 2, rounds: 1, data: { source, normalize: true }, model: "linear", algorithm: "fedavg" };
  const { warnings, data } = await inspect(experiment);
  expect(data!.features).toEqual(["patientId", "visit", "acid"]);
  expect(warnings).toEqual(["patientId", "visit"].map((name) => expect.stringContaining(`"${name}" is a feature`)));
});
