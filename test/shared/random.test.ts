import { below, normal, runStream, sample, shuffle, stream, threefry, uniform } from "../../src/shared/random";

const draws = (count, draw) => Array.from({ length: count }, draw) as number[];
const average = (values) => values.reduce((a, b) => a + b) / values.length;

test("threefry gives the known answers of Random123", () => {
  const hex = (...words: [number, number, number, number]) =>
    [...threefry(...words)].map((w) => (w >>> 0).toString(16));
  expect(hex(0, 0, 0, 0)).toEqual(["6b200159", "99ba4efe"]);
  expect(hex(-1, -1, -1, -1)).toEqual(["1cb996fc", "bb002be7"]);
  expect(hex(0x13198a2e, 0x03707344, 0x243f6a88, 0x85a308d3)).toEqual(["c4923a9c", "483df7a0"]);
});

describe.each([stream, runStream])("%p", (make) => {
  test("repeats at one address and differs at every other", () => {
    const first = (...address: Parameters<typeof stream>) => uniform(make(...address));
    expect(first(1, "a", 2, 3)).toBe(first(1, "a", 2, 3));
    const others = [first(1, "a", 2, 3), first(2, "a", 2, 3), first(1, "b", 2, 3), first(1, "a", 3, 2)];
    others.push(first(1, "a", 2), first(1, "a", 2, 3, 0), first(1, "a", 2 + 2 ** 32, 3), first(1 + 2 ** 32, "a", 2, 3));
    expect(new Set(others).size).toBe(others.length);
  });

  test("has uniform, uncorrelated first draws at neighbouring places", () => {
    const values = draws(20_000, (_, i) => uniform(make(0, "a", i)) - 0.5);
    expect(Math.abs(average(values))).toBeLessThan(0.008);
    expect(Math.abs(average(values.slice(1).map((v, i) => v * values[i])))).toBeLessThan(0.003);
  });
});

test("normal draws have the first four moments of a Gaussian", () => {
  const random = stream(0, "normal");
  const values = draws(200_000, () => normal(random));
  [0, 1, 0, 3].forEach((moment, k) => expect(average(values.map((v) => v ** (k + 1)))).toBeCloseTo(moment, 1));
});

test.each([3, 3 * 2 ** 28, 3 * 2 ** 50])("below(%d) fills each third of its range equally", (bound) => {
  const random = stream(0, "below");
  const thirds = [0, 0, 0];
  for (let i = 0; i < 30_000; i++) thirds[Math.floor(below(random, bound) / (bound / 3))]++;
  for (const hits of thirds) expect(Math.abs(hits - 10_000)).toBeLessThan(350);
});

test.each([
  ["shuffle", (random) => shuffle(random, [0, 1, 2])],
  ["sample", (random) => sample(random, 3, 3)],
])("%s makes every order equally likely", (_, order) => {
  const random = stream(0, "order");
  const tally = new Map();
  for (let i = 0; i < 12_000; i++) {
    const key = order(random).join("");
    tally.set(key, (tally.get(key) ?? 0) + 1);
  }
  expect([...tally.keys()].sort()).toEqual(["012", "021", "102", "120", "201", "210"]);
  for (const hits of tally.values()) expect(Math.abs(hits - 2000)).toBeLessThan(170);
});
