// The dense product of the softmax losses, on blocks that fit the L1 cache.
#pragma once

#include <memory>
#include <type_traits>

#include "integers.h"

namespace gcl {

constexpr i64 kPanel = 64;  // Queries scored together; one per vector lane.

// A tile's sums stay in registers: 12 of 16, or 24 of AVX-512's 32.
constexpr int kTileRows = 6;
constexpr int kIntegerRows = kLanes == 16 ? 6 : 5;  // Without VNNI, the products need a register.
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;

// c[i][j] (+)= sum_p a[i * a_row + p * a_depth] * b[p][j], where the rows of b
// and c hold `width` floats, a multiple of kLanes.
struct Product {
  const float* a;
  i64 a_row, a_depth;
  const float* b;
  float* c;
  i64 rows, depth, width;
  bool accumulate;
  // Two arrays to prefetch meanwhile, as far as c reaches. A little per tile
  // hides behind the arithmetic, where a burst would stall it.
  const float* soon[2];
  const float* row_scale = nullptr;  // See `Pairs`.
};

struct Floats {
  using Sums = Vec;
  static constexpr int kRows = kTileRows;
  GCL_INLINE static Sums start(const Product& p, const float* c) { return p.accumulate ? load(c) : Vec{}; }
  GCL_INLINE static Sums add(Sums sums, const float* a, Vec b) { return sums + splat(*a) * b; }
  GCL_INLINE static Vec finish(const Product&, Sums sums, i64, const float*) { return sums; }
};

// Each entry of a and b holds two int16. The sums of row i are multiplied by `row_scale[i]`.
struct Pairs {
  using Sums = IntVec;
  static constexpr int kRows = kIntegerRows;
  GCL_INLINE static Sums start(const Product&, const float*) { return Sums{}; }
  GCL_INLINE static Sums add(Sums sums, const float* a, Vec b) {
    i32 word;
    std::memcpy(&word, a, sizeof word);
    return add_pairs(sums, IntVec{} + word, (IntVec)b);
  }
  GCL_INLINE static Vec finish(const Product& p, Sums sums, i64 i, const float* c) {
    return __builtin_convertvector(sums, Vec) * p.row_scale[i] + (p.accumulate ? load(c) : Vec{});
  }
};

template <class Kind, int Rows, int Vectors>
GCL_INLINE void multiply_tile(const Product& p, i64 i, i64 j) {
  const float* a = p.a + i * p.a_row;
  const float* b = p.b + j;
  float* c = p.c + i * p.width + j;
  typename Kind::Sums total[Rows][Vectors];
  GCL_UNROLL for (int r = 0; r < Rows; ++r) {
    for (const float* soon : p.soon) prefetch(soon + (i + r) * p.width + j, Vectors * kLanes);
    GCL_UNROLL for (int v = 0; v < Vectors; ++v) {
      total[r][v] = Kind::start(p, c + r * p.width + v * kLanes);
    }
  }
  if constexpr (std::is_same_v<Kind, Pairs>) GCL_ASSUME(p.depth > 0);
  for (i64 left = p.depth; left > 0; --left, a += p.a_depth, b += p.width) {
    Vec right[Vectors];
    GCL_UNROLL for (int v = 0; v < Vectors; ++v) right[v] = load(b + v * kLanes);
    GCL_UNROLL for (int r = 0; r < Rows; ++r) {
      GCL_UNROLL for (int v = 0; v < Vectors; ++v) total[r][v] = Kind::add(total[r][v], a + r * p.a_row, right[v]);
    }
  }
  GCL_UNROLL for (int r = 0; r < Rows; ++r) {
    GCL_UNROLL for (int v = 0; v < Vectors; ++v) {
      float* to = c + r * p.width + v * kLanes;
      store(to, Kind::finish(p, total[r][v], i + r, to));
    }
  }
}

template <class Kind, int Rows>
GCL_INLINE void multiply_rows(const Product& p, i64 i) {
  i64 j = 0;
  for (; j + kTileVectors * kLanes <= p.width; j += kTileVectors * kLanes) {
    multiply_tile<Kind, Rows, kTileVectors>(p, i, j);
  }
  for (; j + 2 * kLanes <= p.width; j += 2 * kLanes) multiply_tile<Kind, Rows, 2>(p, i, j);
  if (j < p.width) multiply_tile<Kind, Rows, 1>(p, i, j);
}

template <class Kind = Floats>
__attribute__((noinline)) void multiply(const Product p) {
  i64 i = 0;
  for (; i + Kind::kRows <= p.rows; i += Kind::kRows) multiply_rows<Kind, Kind::kRows>(p, i);
  for (; i + 4 <= p.rows; i += 4) multiply_rows<Kind, 4>(p, i);
  for (; i < p.rows; ++i) multiply_rows<Kind, 1>(p, i);
}

// panel[c][q] = rows[q][c], with zeros for the lanes from `count` on.
inline void transpose_panel(const float* rows, i64 count, i64 width, float* panel) {
  for (i64 c = 0; c < width; ++c) {
    for (i64 q = 0; q < kPanel; ++q) panel[c * kPanel + q] = q < count ? rows[q * width + c] : 0.f;
  }
}

// scores[k][q] = keys[k] . (query q of the panel).
inline void score_panel(const float* keys, i64 count, i64 width, const float* panel,
                        float* scores) {
  multiply({keys, width, 1, panel, scores, count, width, kPanel, false,
            {keys + 18 * width, scores + 12 * kPanel}});
}

// Floats that start on a cache line.
class Aligned {
 public:
  explicit Aligned(i64 count) : lines_(new Line[ceil_div(count, 16)]) {}
  operator float*() const { return reinterpret_cast<float*>(lines_.get()); }

 private:
  struct alignas(64) Line {
    float values[16];
  };
  std::unique_ptr<Line[]> lines_;
};

}  // namespace gcl
