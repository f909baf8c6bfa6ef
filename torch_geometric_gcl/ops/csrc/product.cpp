// Sparse products over a CSR matrix. One thread sums a row, in stored order, so
// results do not depend on the number of threads.
#include <type_traits>
#include <vector>

#include "noise.h"
#include "simd.h"

using namespace gcl;

namespace {

constexpr int kAhead = 24;  // Entries between a prefetch and its use.

// The entries of one row, and for each a column to prefetch. Those run on into
// the next row.
struct Entries {
  const i32 *col, *ahead;
  const float* value;
  i64 value_step, count;

  GCL_INLINE float weight(i64 e) const { return value[e * value_step]; }
};

template <int Vectors>
GCL_INLINE void sum_columns(Entries row, const float* x, i64 width, float* out) {
  Vec total[Vectors] = {};
  for (i64 e = 0; e < row.count; ++e) {
    // Every other cache line: the CPU fetches its neighbour, and that takes no slot.
    prefetch<128>(x + row.ahead[e] * width, Vectors * kLanes);
    const float* from = x + row.col[e] * width;
    GCL_UNROLL for (int v = 0; v < Vectors; ++v) {
      total[v] += row.weight(e) * load(from + v * kLanes);
    }
  }
  GCL_UNROLL for (int v = 0; v < Vectors; ++v) store(out + v * kLanes, total[v]);
}

// A lane holds two bfloat16, which a shift and a mask widen. The even and the odd columns
// are summed apart, and interleaved once for the row.
template <int Vectors>
GCL_INLINE void sum_columns(Entries row, const Half* x, i64 width, float* out) {
  Vec even[Vectors] = {}, odd[Vectors] = {};
  for (i64 e = 0; e < row.count; ++e) {
    prefetch(x + row.ahead[e] * width, 2 * Vectors * kLanes);
    const Half* from = x + row.col[e] * width;
    GCL_UNROLL for (int v = 0; v < Vectors; ++v) {
      const BitVec pairs = (BitVec) * reinterpret_cast<const LooseVec*>(from + 2 * v * kLanes);
      even[v] += row.weight(e) * (Vec)(pairs << 16);
      odd[v] += row.weight(e) * (Vec)(pairs & 0xffff0000u);
    }
  }
  float left[Vectors * kLanes], right[Vectors * kLanes];
  GCL_UNROLL for (int v = 0; v < Vectors; ++v) {
    store(left + v * kLanes, even[v]);
    store(right + v * kLanes, odd[v]);
  }
  for (int c = 0; c < Vectors * kLanes; ++c) out[2 * c] = left[c], out[2 * c + 1] = right[c];
}

template <class Stored>
GCL_INLINE void sum_row(Entries row, const Stored* x, i64 width, float* out) {
  constexpr i64 kUnit = sizeof(Vec) / sizeof(Stored);  // The columns of one load.
  if (width < kUnit) {
    for (i64 c = 0; c < width; ++c) {
      float total = 0;
      for (i64 e = 0; e < row.count; ++e) {
        total += row.weight(e) * widen(x[row.col[e] * width + c]);
      }
      out[c] = total;
    }
    return;
  }
  i64 c = 0;
  if constexpr (kUnit == kLanes) {  // Twice as many sums would not fit the registers.
    for (; c + 8 * kUnit <= width; c += 8 * kUnit) sum_columns<8>(row, x + c, width, out + c);
  }
  for (; c + 4 * kUnit <= width; c += 4 * kUnit) sum_columns<4>(row, x + c, width, out + c);
  for (; c + 2 * kUnit <= width; c += 2 * kUnit) sum_columns<2>(row, x + c, width, out + c);
  for (; c < width; c += kUnit) {
    const i64 start = std::min(c, width - kUnit);  // The last vector overlaps.
    sum_columns<1>(row, x + start, width, out + start);
  }
}

// Keeps the entries whose column has a slot, and renames the column to it.
class SlotFilter {
 public:
  explicit SlotFilter(i64 longest_row) : col_(longest_row), value_(longest_row) {}

  GCL_INLINE Entries operator()(Entries row, const i32* slot) {
    i32* const col = col_.data();
    float* const value = value_.data();
    i64 kept = 0;
    for (i64 e = 0; e < row.count; ++e) {
      const i32 at = slot[row.col[e]];
      col[kept] = at;
      value[kept] = row.weight(e);
      kept += at >= 0;
    }
    return {col, col, value, 1, kept};
  }

 private:
  std::vector<i32> col_;
  std::vector<float> value_;
};

struct Matrix {
  const i64* ptr;
  const i32* col;
  const float* value;
  i64 value_step, num_entries;
};

// The tables are of floats or of bfloat16. The sums are of floats in either case.
template <class Stored>
void product(Matrix adj, const Stored* x, i64 width, const i64* rows, const i32* x_slot,
             const Stored* add, const i32* add_slot, const Noise& given_noise, Stored* out,
             i64 num_out, i64 threads) {
  constexpr bool kNarrow = std::is_same_v<Stored, Half>;
  const i64 rows_per_task = std::clamp<i64>(num_out / (16 * threads), 1, 512);
  i64 longest_row = 0;
  for (i64 i = 0; x_slot && i < num_out; ++i) {
    const i64 r = rows ? rows[i] : i;
    if (r >= 0) longest_row = std::max(longest_row, adj.ptr[r + 1] - adj.ptr[r]);
  }
  PerThread<SlotFilter> filters(threads, longest_row);
  PerThread<Noise> noises(threads, given_noise);
  PerThread<std::vector<float>> wide_rows(threads, kNarrow ? width + 16 : 0);
#pragma omp parallel num_threads(threads)
  {
    SlotFilter filter = filters.take();
    Noise noise = noises.take();
    std::vector<float> wide = wide_rows.take();
#pragma omp for schedule(dynamic, rows_per_task)
    for (i64 i = 0; i < num_out; ++i) {
      Stored* to = out + i * width;
      prefetch(out + std::min(i + 4, num_out - 1) * width, width);
      const i64 r = rows ? rows[i] : i;
      if (r < 0) {
        std::fill_n(to, width, 0);
        continue;
      }
      const i64 begin = adj.ptr[r], end = adj.ptr[r + 1];
      const i64 ahead = std::min<i64>(kAhead, adj.num_entries - end);
      Entries row{adj.col + begin, adj.col + begin + ahead, adj.value + begin * adj.value_step,
                  adj.value_step, end - begin};
      if (x_slot) row = filter(row, x_slot);
      float* total = kNarrow ? wide.data() : reinterpret_cast<float*>(to);
      sum_row(row, x, width, total);
      if (!noise.is_silent()) noise.add(r, total, total);
      const i64 at = !add ? -1 : add_slot ? add_slot[r] : r;
      for (i64 c = 0; at >= 0 && c < width; ++c) total[c] += widen(add[at * width + c]);
      for (i64 c = 0; kNarrow && c < width; ++c) to[c] = narrow(total[c]);
    }
  }
}

}  // namespace

// See `product` in `backends/reference.py`. Null pointers are absent arguments.
GCL_EXPORT i64 gcl_product(const i64* ptr, const i32* col, const float* value, i64 value_step,
                           i64 num_entries, i64 is_half, const void* x, i64 width,
                           const i64* rows, const i32* x_slot, const void* add,
                           const i32* add_slot, double noise_length, i64 seed, i64 stream,
                           i64 before, i64 after, void* out, i64 num_out, i64 threads) try {
  const Noise noise(noise_length, seed, stream, before, width, after);
  const auto run = [&](auto* typed) {
    using Stored = std::remove_pointer_t<decltype(typed)>;
    product({ptr, col, value, value_step, num_entries}, static_cast<const Stored*>(x), width, rows, x_slot,
            static_cast<const Stored*>(add), add_slot, noise, typed, num_out, threads);
  };
  is_half ? run(static_cast<Half*>(out)) : run(static_cast<float*>(out));
  return 0;
}
GCL_CATCH

// Entry e is scaled, column by column, by row `index[e]` of `table`.
GCL_EXPORT i64 gcl_scaled_product(const i64* ptr, const i32* col, const float* value,
                                  i64 num_rows, const float* x, i64 width, const float* table,
                                  const i32* index, float* out, i64 threads) {
  const i64 last = ptr[num_rows] - 1;
  const i64 rows_per_task = std::clamp<i64>(num_rows / (64 * threads), 1, 512);
#pragma omp parallel for schedule(dynamic, rows_per_task) num_threads(threads)
  for (i64 r = 0; r < num_rows; ++r) {
    float* __restrict to = out + r * width;
    std::fill_n(to, width, 0.f);
    for (i64 e = ptr[r]; e < ptr[r + 1]; ++e) {
      const i64 soon = std::min(e + kAhead / 2, last);
      prefetch(x + col[soon] * width, width);
      prefetch(table + index[soon] * width, width);
      const float *from = x + col[e] * width, *factor = table + index[e] * width;
      for (i64 c = 0; c < width; ++c) to[c] += value[e] * factor[c] * from[c];
    }
  }
  return 0;
}

// `table` and `index` are as above, or null.
GCL_EXPORT i64 gcl_edge_dot(const i64* ptr, const i32* col, const i32* edge, i64 num_rows,
                            const float* a, const float* b, i64 width, const float* table,
                            const i32* index, float* out, i64 threads) {
  const i64 last = ptr[num_rows] - 1;
#pragma omp parallel for schedule(dynamic, 128) num_threads(threads)
  for (i64 r = 0; r < num_rows; ++r) {
    for (i64 e = ptr[r]; e < ptr[r + 1]; ++e) {
      prefetch(b + col[std::min(e + kAhead, last)] * width, width);
      const float *left = a + r * width, *right = b + col[e] * width;
      out[edge[e]] = table ? dot(left, right, table + index[e] * width, width) : dot(left, right, width);
    }
  }
  return 0;
}

GCL_EXPORT i64 gcl_perturb(const float* x, i64 num_rows, i64 width, const i64* rows,
                           double noise_length, i64 seed, i64 stream, i64 before, i64 after,
                           float* out, i64 threads) try {
  PerThread<Noise> noises(threads, noise_length, seed, stream, before, width, after);
#pragma omp parallel num_threads(threads)
  {
    Noise noise = noises.take();
#pragma omp for schedule(static)
    for (i64 i = 0; i < num_rows; ++i) {
      noise.add(rows ? rows[i] : i, x + i * width, out + i * width);
    }
  }
  return 0;
}
GCL_CATCH
