import fc from "fast-check";
import { cosPi, exp, log, pow, sinPi } from "../../src/shared/math";

const between = (min, max) => fc.double({ min, max, noNaN: true });
const agrees = (input, ours, theirs, tolerance) =>
  fc.assert(
    fc.property(input, (x) => Math.abs(ours(x) - theirs(x)) <= tolerance(theirs(x))),
    { seed: 1, numRuns: 3000 },
  );
const relative = (ulps) => (value) => ulps * Number.EPSILON * Math.abs(value);
const grid = (from, to) => fc.integer({ min: 0, max: 1e6 }).map((i) => from + ((to - from) * i) / 1e6);

test("exp, log and pow are within a few units in the last place of the engine's", () => {
  agrees(grid(-700, 709), exp, Math.exp, relative(2));
  agrees(fc.oneof(grid(0.01, 4), between(Number.MIN_VALUE, Number.MAX_VALUE)), log, Math.log, relative(2));
  agrees(
    grid(-20, 20),
    (y) => pow(1.7, y),
    (y) => 1.7 ** y,
    relative(20),
  );
});

test("cosPi and sinPi follow the circle", () => {
  const close = () => 4e-15;
  agrees(grid(-4, 4), cosPi, (x) => Math.cos(Math.PI * x), close);
  agrees(grid(-4, 4), sinPi, (x) => Math.sin(Math.PI * x), close);
  expect([0, 0.5, 1].map(cosPi)).toEqual([1, 0, -1]);
});

test("edge values are exact", () => {
  expect([0, -Infinity, Infinity, 709.9, -745, NaN].map(exp)).toEqual([1, 0, Infinity, Infinity, 5e-324, NaN]);
  expect([1, 0, -1, Infinity].map(log)).toEqual([0, -Infinity, NaN, Infinity]);
  expect([pow(0, 0), pow(0, 0.5), pow(-2, 3), pow(2, -2)]).toEqual([1, 0, -8, 0.25]);
});
