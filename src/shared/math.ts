/** Elementary functions from IEEE basic operations alone, so that every JavaScript engine gives the same bits. */

const bits = new DataView(new ArrayBuffer(8));
// ln 2 in two parts; the first has trailing zeros, so its product with an exponent is exact.
const LN2_HIGH = 0.6931471803691238;
const LN2_LOW = 1.9082149292705877e-10;

/** 2^exponent for a whole exponent in the normal range. */
function powerOfTwo(exponent: number): number {
  bits.setUint32(0, (exponent + 1023) << 20);
  bits.setUint32(4, 0);
  return bits.getFloat64(0);
}

export function exp(x: number): number {
  if (Number.isNaN(x)) return x;
  if (x > 710) return Infinity;
  if (x < -746) return 0;
  const k = Math.round(x * Math.LOG2E);
  const r = x - k * LN2_HIGH - k * LN2_LOW;
  let series = 1;
  for (let n = 14; n >= 1; n--) series = 1 + (series * r) / n;
  // Two factors reach the subnormal and the largest results.
  return series * powerOfTwo(k >> 1) * powerOfTwo(k - (k >> 1));
}

/** 1/23, 1/21, …, 1/3 */
const ODD_RECIPROCALS = Float64Array.from({ length: 11 }, (_, i) => 1 / (23 - 2 * i));

export function log(x: number): number {
  if (!(x > 0)) return x === 0 ? -Infinity : NaN;
  if (x === Infinity) return x;
  const shift = x < 1e-300 ? 64 : 0;
  bits.setFloat64(0, shift === 0 ? x : x * 2 ** 64);
  const high = bits.getUint32(0);
  let exponent = (high >>> 20) - 1023 - shift;
  bits.setUint32(0, (high & 0xfffff) | 0x3ff00000);
  let mantissa = bits.getFloat64(0);
  if (mantissa > Math.SQRT2) {
    mantissa /= 2;
    exponent += 1;
  }
  // log m = 2 atanh s
  const s = (mantissa - 1) / (mantissa + 1);
  let series = 0;
  for (let n = 0; n < ODD_RECIPROCALS.length; n++) series = (series + ODD_RECIPROCALS[n]) * s * s;
  return exponent * LN2_HIGH + (2 * s + (2 * s * series + exponent * LN2_LOW));
}

/** base^exponent. The base may be negative only when the exponent is whole. */
export function pow(base: number, exponent: number): number {
  if (!Number.isSafeInteger(exponent)) return exp(exponent * log(base));
  let result = 1;
  for (let n = Math.abs(exponent), square = base; n > 0; n = Math.floor(n / 2), square *= square) {
    if (n % 2 === 1) result *= square;
  }
  return exponent < 0 ? 1 / result : result;
}

/** cos(πx). Taking the angle in half turns makes the range reduction exact. */
export function cosPi(x: number): number {
  const turn = Math.abs(x) % 2;
  const folded = turn > 1 ? 2 - turn : turn;
  const fromEnd = Math.min(folded, 1 - folded);
  if (fromEnd < 0.25) return (folded < 0.5 ? 1 : -1) * alternatingSeries(Math.PI * fromEnd, 0);
  const angle = Math.PI * (0.5 - folded);
  return angle * alternatingSeries(angle, 1);
}

/** cos(angle) for `odd` 0 and sin(angle) / angle for `odd` 1, within an eighth of a turn. */
function alternatingSeries(angle: number, odd: number): number {
  let series = 1;
  for (let n = 18 + odd; n >= 2; n -= 2) series = 1 - (series * angle * angle) / (n * (n - 1));
  return series;
}

/** sin(πx) */
export function sinPi(x: number): number {
  return cosPi(x - 0.5);
}

export function product(values: readonly number[]): number {
  return values.reduce((a, b) => a * b, 1);
}
