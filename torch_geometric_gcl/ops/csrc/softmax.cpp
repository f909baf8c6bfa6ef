// Softmax over the entries of each row of a CSR matrix.
// Values are [num_entries, width], in the order in which the edges were given.
#include "simd.h"

using namespace gcl;

GCL_EXPORT i64 gcl_softmax(const i64* ptr, const i32* edge, i64 num_rows, const float* x,
                           i64 width, float* out, i64 threads) {
#pragma omp parallel for schedule(dynamic, 128) num_threads(threads)
  for (i64 r = 0; r < num_rows; ++r) {
    const i32 *begin = edge + ptr[r], *end = edge + ptr[r + 1];
    for (i64 c = 0; c < width; ++c) {
      float peak = std::numeric_limits<float>::lowest(), total = 0;
      for (const i32* e = begin; e < end; ++e) peak = std::max(peak, x[*e * width + c]);
      for (const i32* e = begin; e < end; ++e) {
        total += out[*e * width + c] = std::exp(x[*e * width + c] - peak);
      }
      const float scale = 1 / std::max(total, 1.f);
      for (const i32* e = begin; e < end; ++e) out[*e * width + c] *= scale;
    }
  }
  return 0;
}
