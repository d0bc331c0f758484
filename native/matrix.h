// Matrix products in register tiles. src/shared/kernels/matrix.ts defines what they compute.
#pragma once
#include "call.h"
#include "simd.h"

// The height of the next tile. The last two share their rows evenly, since a low tile leaves the multipliers idle.
INLINE size_t tile_height(size_t rows_left, size_t most) {
  return rows_left <= most ? rows_left : rows_left < 2 * most ? (rows_left + 1) / 2 : most;
}

// A tile is at most 6 rows by WIDE vectors, or TALL rows where it is narrower.
enum { WIDE = REGISTERS / 8, TALL = 8 };

typedef struct {
  Table a_rows, a_inner, b_inner, out_rows, base_rows;
  float *out;
  const float *base, *factor, *a, *b;
} Product;

INLINE void product_tile(int rows, int vectors, size_t n, const Product *p, size_t row, size_t column) {
  vec sums[TALL][WIDE];
  const float *a[TALL];
  UNROLLED for (int r = 0; r < rows; r++) {
    a[r] = settled(p->a + p->a_rows.at[row + r]);
    UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = splat(0);
  }
  const float *b = settled(p->b + column);
  const uint32_t *a_inner = p->a_inner.at + p->a_inner.length, *b_inner = p->b_inner.at + p->a_inner.length;
  ptrdiff_t k = -p->a_inner.length;
  do {
    vec terms[WIDE];
    UNROLLED for (int v = 0; v < vectors; v++) terms[v] = load(b + b_inner[k] + v * LANES, n);
    UNROLLED for (int r = 0; r < rows; r++) {
      vec weight = splat(a[r][a_inner[k]]);
      UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = fused(weight, terms[v], sums[r][v]);
    }
  } while (++k < 0);
  if (p->factor) {
    vec factor = splat(*p->factor);
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] *= factor;
  }
  if (p->base) {
    UNROLLED for (int r = 0; r < rows; r++) {
      const float *base = p->base + column + p->base_rows.at[row + r];
      UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] += load(base + v * LANES, n);
    }
  }
  float *out = p->out + column;
  const uint32_t *out_rows = p->out_rows.at + row;
  UNROLLED for (int r = 0; r < rows; r++) {
    float *to = out + out_rows[r];
    UNROLLED for (int v = 0; v < vectors; v++) store(to + v * LANES, sums[r][v], n);
  }
}

// Each size of tile is a function of its own, so that it has all the registers to itself.
typedef void ProductTile(const Product *p, size_t row, size_t column, size_t n);
#define PRODUCT_TILE(name, rows, vectors, lanes)                            \
  static void name(const Product *p, size_t row, size_t column, size_t n) { \
    (void)n;                                                                \
    product_tile(rows, vectors, lanes, p, row, column);                     \
  }
#define NARROW_TILES(rows)                           \
  PRODUCT_TILE(half_##rows, rows, WIDE / 2, LANES)   \
  PRODUCT_TILE(single_##rows, rows, 1, LANES)        \
  PRODUCT_TILE(partial_##rows, rows, 1, n % LANES)
#define ALL_TILES(rows) PRODUCT_TILE(wide_##rows, rows, WIDE, LANES) NARROW_TILES(rows)
ALL_TILES(1) ALL_TILES(2) ALL_TILES(3) ALL_TILES(4) ALL_TILES(5) ALL_TILES(6) NARROW_TILES(8)

#define TILES(rows, wide) [rows] = {wide, half_##rows, single_##rows, partial_##rows}
static const struct {
  ProductTile *wide, *half, *single, *partial;
} product_tiles[] = {TILES(1, wide_1), TILES(2, wide_2), TILES(3, wide_3), TILES(4, wide_4),
                     TILES(5, wide_5), TILES(6, wide_6), TILES(8, NULL)};

INLINE void product_strip(size_t rows, const Product *p, size_t row, size_t column, size_t end) {
  for (; column + WIDE * LANES <= end; column += WIDE * LANES) product_tiles[rows].wide(p, row, column, 0);
  for (; column + WIDE / 2 * LANES <= end; column += WIDE / 2 * LANES) product_tiles[rows].half(p, row, column, 0);
  for (; column + LANES <= end; column += LANES) product_tiles[rows].single(p, row, column, 0);
  if (column < end) product_tiles[rows].partial(p, row, column, end - column);
}

static void multiply(Call *call) {
  Product p;
  size_t width = next_count(call);
  p.a_rows = next_table(call);
  p.a_inner = next_table(call);
  p.b_inner = next_table(call);
  p.out_rows = next_table(call);
  p.base_rows = next_table(call);
  p.out = next_floats(call, p.out_rows.max + width);
  p.base = next_optional(call, p.base_rows.max + width);
  p.factor = next_optional(call, 1);
  p.a = next_floats(call, p.a_rows.max + p.a_inner.max + 1);
  p.b = next_floats(call, p.b_inner.max + width);
  size_t rows = p.a_rows.length;
  require(call, p.out_rows.length == rows && p.base_rows.length == rows && p.b_inner.length == p.a_inner.length);
  if (call->refused) return;

  // Whichever of `b` and `out` is larger passes through the cache only once.
  size_t panel = p.a_inner.length > rows ? WIDE * LANES : width;
  for (size_t column = 0; column < width; column += panel) {
    size_t end = least(column + panel, width);
    for (size_t row = 0, height; row < rows; row += height) {
      height = end - column < WIDE * LANES && rows - row >= 12 ? TALL : tile_height(rows - row, 6);
      product_strip(height, &p, row, column, end);
    }
  }
}

enum { SPARSE_RUN = 1024 };

typedef struct {
  size_t count;
  float weights[SPARSE_RUN + LANES];
  uint32_t offsets[SPARSE_RUN + LANES];
} Terms;

INLINE void keep_nonzero(Terms *terms, const float *a, const uint32_t *offsets, size_t length) {
  size_t count = 0;
#if LANES == 16
  EACH_VECTOR(length, {
    vec weights = load(a + i, n);
    __mmask16 kept = _mm512_cmp_ps_mask(weights, splat(0), _CMP_NEQ_UQ);
    store(terms->weights + count, _mm512_maskz_compress_ps(kept, weights), LANES);
    store((float *)terms->offsets + count, _mm512_maskz_compress_ps(kept, load((const float *)offsets + i, n)), LANES);
    count += __builtin_popcount(kept);
  });
#else
  for (size_t k = 0; k < length; k++) {
    terms->weights[count] = a[k];
    terms->offsets[count] = offsets[k];
    count += a[k] != 0;
  }
#endif
  terms->count = count;
}

typedef struct {
  size_t width;
  const float *b;
  float *out;
  const uint32_t *b_pieces, *out_pieces;
} Pieces;

INLINE void sparse_tile(int pieces, int vectors, size_t n, const Terms *terms, Pieces p, size_t column) {
  vec sums[3][12];
  const float *b[3];
  UNROLLED for (int piece = 0; piece < pieces; piece++) {
    b[piece] = settled(p.b + p.b_pieces[piece] + column);
    UNROLLED for (int v = 0; v < vectors; v++) sums[piece][v] = splat(0);
  }
  size_t k = 0;
  do {
    vec weight = splat(terms->weights[k]);
    UNROLLED for (int piece = 0; piece < pieces; piece++) {
      const float *row = settled(b[piece] + terms->offsets[k]);
      UNROLLED for (int v = 0; v < vectors; v++) sums[piece][v] = fused(weight, load(row + v * LANES, n), sums[piece][v]);
    }
  } while (++k < terms->count);
  UNROLLED for (int piece = 0; piece < pieces; piece++) {
    float *out = p.out + p.out_pieces[piece] + column;
    UNROLLED for (int v = 0; v < vectors; v++) store(out + v * LANES, load(out + v * LANES, n) + sums[piece][v], n);
  }
}

// Each loop over the terms ends in a mispredicted branch, so a tile takes as much of the row as the registers hold.
INLINE void sparse_strip(int pieces, int vectors, const Terms *terms, Pieces p) {
  size_t j = 0;
  for (; j + vectors * LANES <= p.width; j += vectors * LANES) sparse_tile(pieces, vectors, LANES, terms, p, j);
  for (; j + vectors / 2 * LANES <= p.width; j += vectors / 2 * LANES) sparse_tile(pieces, vectors / 2, LANES, terms, p, j);
  for (; j < p.width; j += LANES) sparse_tile(pieces, 1, p.width - j, terms, p, j);
}

static void addSparseProduct(Call *call) {
  size_t width = next_count(call);
  Table b_inner = next_table(call), b_pieces = next_table(call);
  Table out_rows = next_table(call), out_pieces = next_table(call);
  size_t inner = b_inner.length;
  float *out = next_floats(call, out_rows.max + out_pieces.max + width);
  const float *a = next_floats(call, out_rows.length * inner);
  const float *b = next_floats(call, b_inner.max + b_pieces.max + width);
  require(call, b_pieces.length == out_pieces.length);
  if (call->refused) return;

  Terms terms;
  for (size_t row = 0; row < out_rows.length; row++) {
    for (size_t k = 0; k < inner; k += SPARSE_RUN) {
      keep_nonzero(&terms, a + row * inner + k, b_inner.at + k, least(SPARSE_RUN, inner - k));
      if (terms.count == 0) continue;
      Pieces p = {width, b, out + out_rows.at[row], b_pieces.at, out_pieces.at};
      size_t left = out_pieces.length;
      for (; left >= 3; left -= 3, p.b_pieces += 3, p.out_pieces += 3) sparse_strip(3, REGISTERS == 32 ? 6 : 4, &terms, p);
      for (; left > 0; left--, p.b_pieces++, p.out_pieces++) sparse_strip(1, 12, &terms, p);
    }
  }
}

// A dot product is summed over 16 lanes, which narrower vectors take in several parts.
enum { PARTS = 16 / LANES, DOT_ROWS = REGISTERS == 32 ? 6 : 3 };

typedef struct {
  size_t outputs, inner, base_stride;
  float *out;
  const float *base, *x, *weights;
} Dots;

// Halves the lanes of two sums, and leaves them interleaved.
INLINE vec fold(vec a, vec b) { return zip_low(a, b) + zip_high(a, b); }

// The totals of four sums, in the first four lanes.
INLINE vec totals(vec a, vec b, vec c, vec d) {
  vec all = fold(fold(a, c), fold(b, d));
#if LANES == 16
  all += SHUFFLE(all, all, 8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2, 3, 4, 5, 6, 7);
  all += SHUFFLE(all, all, 4, 5, 6, 7, 0, 1, 2, 3, 12, 13, 14, 15, 8, 9, 10, 11);
#elif LANES == 8
  all += SHUFFLE(all, all, 4, 5, 6, 7, 0, 1, 2, 3);
#endif
  return all;
}

INLINE void dots_step(int rows, vec sums[][4], const float *const x[], const float *const w[], size_t k, size_t n) {
  if (rows > 4) {
    vec weights[4];
    UNROLLED for (int o = 0; o < 4; o++) weights[o] = held(load(w[o] + k, n));
    UNROLLED for (int r = 0; r < rows; r++) {
      vec input = held(load(x[r] + k, n));
      UNROLLED for (int o = 0; o < 4; o++) sums[r][o] = fused(input, weights[o], sums[r][o]);
    }
  } else {
    vec inputs[4];
    UNROLLED for (int r = 0; r < rows; r++) inputs[r] = held(load(x[r] + k, n));
    UNROLLED for (int o = 0; o < 4; o++) {
      vec weight = held(load(w[o] + k, n));
      UNROLLED for (int r = 0; r < rows; r++) sums[r][o] = fused(inputs[r], weight, sums[r][o]);
    }
  }
}

INLINE void dots_tile(int rows, const Dots *d, size_t row, size_t output) {
  if (rows > DOT_ROWS) return;
  size_t kept = least(4, d->outputs - output), whole = d->inner / 16 * 16;
  const float *x[DOT_ROWS], *w[4];
  UNROLLED for (int r = 0; r < rows; r++) x[r] = settled(d->x + (row + r) * d->inner);
  UNROLLED for (int o = 0; o < 4; o++) w[o] = settled(d->weights + (output + least(o, kept - 1)) * d->inner);
  vec parts[PARTS][DOT_ROWS][4];
  for (int part = 0; part < PARTS; part++) {
    vec sums[DOT_ROWS][4];
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int o = 0; o < 4; o++) sums[r][o] = splat(0);
    size_t k = part * LANES;
    for (; k < whole; k += 16) dots_step(rows, sums, x, w, k, LANES);
    if (whole < d->inner) dots_step(rows, sums, x, w, least(k, d->inner), d->inner - least(k, d->inner));
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int o = 0; o < 4; o++) parts[part][r][o] = sums[r][o];
  }
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int half = PARTS / 2; half > 0; half /= 2) {
      UNROLLED for (int part = 0; part < half; part++) {
        UNROLLED for (int o = 0; o < 4; o++) parts[part][r][o] += parts[part + half][r][o];
      }
    }
    vec result = totals(parts[0][r][0], parts[0][r][1], parts[0][r][2], parts[0][r][3]);
    if (d->base) result += load(d->base + (row + r) * d->base_stride + output, kept);
    float *out = d->out + (row + r) * d->outputs + output;
    if (kept == 4) memcpy(out, &result, 4 * sizeof(float));
    else store(out, result, kept);
  }
}

#define DOTS_TILE(rows) \
  static void dots_##rows(const Dots *d, size_t row, size_t output) { dots_tile(rows, d, row, output); }
DOTS_TILE(1) DOTS_TILE(2) DOTS_TILE(3) DOTS_TILE(4) DOTS_TILE(5) DOTS_TILE(6)
static void (*const dots_tiles[])(const Dots *, size_t, size_t) = {dots_1, dots_2, dots_3, dots_4, dots_5, dots_6};

static void dots(Call *call) {
  Dots d;
  size_t rows = next_count(call);
  d.outputs = next_count(call);
  d.inner = next_count(call);
  d.base_stride = next_size(call);
  d.out = next_floats(call, rows * d.outputs);
  d.base = next_optional(call, span(rows, d.base_stride, d.outputs));
  d.x = next_floats(call, rows * d.inner);
  d.weights = next_floats(call, d.outputs * d.inner);
  if (call->refused) return;

  // Blocks of rows stay in the cache while the weights pass by.
  for (size_t first = 0; first < rows; first += 48) {
    size_t end = least(first + 48, rows);
    for (size_t output = 0; output < d.outputs; output += 4) {
      for (size_t row = first, height; row < end; row += height) {
        height = tile_height(end - row, DOT_ROWS);
        dots_tiles[height - 1](&d, row, output);
      }
    }
  }
}

INLINE void transpose_tile(float *out, size_t out_stride, const float *in, size_t in_stride, size_t rows, size_t columns) {
  vec v[LANES], zipped[LANES];
  UNROLLED for (size_t r = 0; r < LANES; r++) v[r] = r < rows ? load(in + r * in_stride, columns) : splat(0);
  UNROLLED for (int round = 1; round < LANES; round *= 2) {
    UNROLLED for (int r = 0; r < LANES / 2; r++) {
      zipped[2 * r] = zip_low(v[r], v[r + LANES / 2]);
      zipped[2 * r + 1] = zip_high(v[r], v[r + LANES / 2]);
    }
    UNROLLED for (int r = 0; r < LANES; r++) v[r] = zipped[r];
  }
  UNROLLED for (size_t c = 0; c < LANES; c++) if (c < columns) store(out + c * out_stride, v[c], rows);
}

static void transpose(Call *call) {
  size_t rows = next_count(call), columns = next_count(call);
  float *out = next_floats(call, rows * columns);
  const float *in = next_floats(call, rows * columns);
  if (call->refused) return;
  for (size_t r = 0; r < rows; r += LANES) {
    for (size_t c = 0; c < columns; c += LANES) {
      float *to = out + c * rows + r;
      const float *from = in + r * columns + c;
      if (r + LANES <= rows && c + LANES <= columns) transpose_tile(to, rows, from, columns, LANES, LANES);
      else transpose_tile(to, rows, from, columns, rows - r, columns - c);
    }
  }
}
