import { blobs } from "../algorithms/harness";
import { fedloom, write } from "../support/cli";

test("a study warns where defaults differ between its variants, and only there", async () => {
  const variants = { Plain: { algorithm: "fedavg" }, Corrected: { algorithm: "scaffold" } };
  const file = write("study.yaml", { base: { ...blobs([4, 20]), rounds: 1 }, variants, seeds: 1 });
  expect((await fedloom("compare", file)).stderr).toContain(
    "weighting differs (examples for Plain; uniform for Corrected)",
  );
  const stated = await fedloom("compare", file, "--force", "--set", "algorithm.weighting=uniform");
  expect([stated.code, stated.stderr.includes("differs")]).toEqual([0, false]);
});
