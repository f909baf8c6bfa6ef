// Thinning out an edge index. Each kernel is one pass over the edges, without a branch.
#include "simd.h"

using namespace gcl;

// Marks the edges whose ends' numbers have a product, which wraps around, above the bar.
GCL_EXPORT i64 gcl_products_above(const i64* row, const i64* col, i64 count, const u32* source,
                                  const u32* target, i64 bar, bool* mask, i64 threads) {
#pragma omp parallel for schedule(static) num_threads(threads)
  for (i64 e = 0; e < count; ++e) mask[e] = i32(source[row[e]] * target[col[e]]) > bar;
  return 0;
}

// Copies the marked columns of an index of two rows. `kept` is their number.
GCL_EXPORT i64 gcl_marked_columns(const i64* index, const bool* mask, i64 count, i64* out,
                                  i64 kept, i64 threads) {
#pragma omp parallel for schedule(static) num_threads(std::min<i64>(threads, 2))
  for (i64 side = 0; side < 2; ++side) {
    const i64* from = index + side * count;
    i64* to = out + side * kept;
    for (i64 e = 0, at = 0; at < kept; at += mask[e++]) to[at] = from[e];
  }
  return 0;
}
