import { Command } from "commander";
import { privacyCommand } from "../../src/cli/privacy";

function privacy(flags: string): string {
  const program = new Command().exitOverride().configureOutput({ writeErr: () => undefined });
  privacyCommand(program);
  const log = jest.spyOn(console, "log").mockImplementation(() => undefined);
  try {
    program.parse(["privacy", ...flags.split(" ")], { from: "user" });
    return log.mock.calls[0][0];
  } finally {
    log.mockRestore();
  }
}

test("--json gives both epsilons, and a rate may be a fraction", () => {
  const result = JSON.parse(
    privacy("--sampling-rate 256/60000 --noise-multiplier 1.1 --steps 14063 --delta 1e-5 --json"),
  );
  expect(result.samplingRate).toBe(256 / 60000);
  expect(result.rdpEpsilon).toBeCloseTo(2.59666, 3);
  expect(Math.abs(result.tightEpsilon - 2.3868)).toBeLessThan(0.01);
});

test("a printed epsilon is rounded up", () => {
  // The exact value is 4.37718.
  expect(privacy("--sampling-rate 1 --noise-multiplier 1 --steps 1 --delta 1e-5")).toMatch(/tightEpsilon +4\.378$/);
  expect(privacy("--sampling-rate 1 --noise-multiplier 0 --steps 1 --delta 1e-5")).toMatch(/rdpEpsilon +unbounded/);
});

test("--epsilon gives each accountant's noise, or null where it has none", () => {
  const noise = (epsilon: number) =>
    JSON.parse(privacy(`--sampling-rate 1 --epsilon ${epsilon} --steps 50 --delta 1e-5 --json`));
  expect(noise(3.189).rdpNoiseMultiplier).toBe(10);
  expect(noise(3.189).tightNoiseMultiplier).toBeLessThan(10);
  expect(noise(0.001)).toMatchObject({ rdpNoiseMultiplier: null, tightNoiseMultiplier: expect.any(Number) });
});

test.each([
  ["--sampling-rate 1.5 --epsilon 1", /--sampling-rate.*at most 1/],
  ["--sampling-rate 0,1 --epsilon 1", /--sampling-rate/],
  ["--sampling-rate 1/0 --epsilon 1", /--sampling-rate/],
  ["--sampling-rate 1 --epsilon 1 --steps 2.5", /--steps.*whole number/],
  ["--sampling-rate 1 --epsilon 1 --delta 1", /--delta/],
  ["--sampling-rate 1 --noise-multiplier=", /--noise-multiplier/],
  ["--sampling-rate 1 --noise-multiplier -1", /--noise-multiplier/],
  ["--sampling-rate 1", /either --noise-multiplier/],
  ["--sampling-rate 1 --epsilon 1 --noise-multiplier 1", /either --noise-multiplier/],
])("refuses %s", (flags, message) => {
  expect(() => privacy(`--steps 1 --delta 1e-5 ${flags}`)).toThrow(message);
});
