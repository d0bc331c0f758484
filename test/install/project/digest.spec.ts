import { run } from "fedloom";
import { generalLaws } from "fedloom/testing";

test("the experiment gives the digest that the command line gave", async () => {
  const { digest } = await run("experiment.yaml", { workers: 2, set: JSON.parse(process.env.CHANGES ?? "") });
  expect(digest).toBe(process.env.DIGEST);
}, 120_000);

test("a plug-in resumes to the same bits", async () => {
  const subject = { plugins: ["./patient-gossip.ts"], algorithm: "patient-gossip" };
  await expect(generalLaws[2].check(subject)).resolves.toBeUndefined();
}, 120_000);
