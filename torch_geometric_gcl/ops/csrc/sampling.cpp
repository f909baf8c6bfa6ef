// Negative sampling without rejection.
#include "simd.h"

using namespace gcl;

// out[i] = the rank[i]-th column, from 0, that row rows[i] does not hold.
GCL_EXPORT i64 gcl_nth_absent(const i64* ptr, const i32* col, const i64* rows, const i64* rank,
                              i64 count, i64* out, i64 threads) {
#pragma omp parallel for schedule(static) num_threads(threads)
  for (i64 i = 0; i < count; ++i) {
    // Below the row's j-th entry lie `held[j] - j` absent columns.
    const i32* held = col + ptr[rows[i]];
    i64 low = 0, high = ptr[rows[i] + 1] - ptr[rows[i]];
    while (low < high) {
      const i64 middle = (low + high) / 2;
      const bool below = held[middle] - middle <= rank[i];
      low = below ? middle + 1 : low;
      high = below ? high : middle;
    }
    out[i] = rank[i] + low;
  }
  return 0;
}
