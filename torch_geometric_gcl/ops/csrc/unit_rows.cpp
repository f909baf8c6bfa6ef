// Scaling rows to unit length, and the way back, each in one pass. See `nn/unit_rows.py`.
#include "simd.h"

using namespace gcl;

namespace {

template <class Stored>
void unit_rows(const Stored* x, i64 count, i64 width, Stored* unit, float* scale, i64 threads) {
  PerThread<std::vector<float>> rows(threads, width);
#pragma omp parallel num_threads(threads)
  {
    std::vector<float> wide = rows.take();
    float* __restrict row = wide.data();
#pragma omp for schedule(static)
    for (i64 i = 0; i < count; ++i) {
      for (i64 c = 0; c < width; ++c) row[c] = widen(x[i * width + c]);
      const float square = dot(row, row, width), factor = square <= 1e-24f ? 0 : 1 / std::sqrt(square);
      for (i64 c = 0; c < width; ++c) unit[i * width + c] = stored<Stored>(row[c] * factor);
      scale[i] = factor;
    }
  }
}

template <class Stored>
void pull_back(Stored* unit, const float* scale, i64 count, i64 width, const Stored* pulled,
               const float* factor, Stored* grad, float* pull, i64 threads) {
  PerThread<std::vector<float>> rows(threads, 3 * width);
#pragma omp parallel num_threads(threads)
  {
    std::vector<float> wide = rows.take();
    float *__restrict row = wide.data(), *__restrict towards = row + width, *__restrict slope = towards + width;
#pragma omp for schedule(static)
    for (i64 i = 0; i < count; ++i) {
      const i64 at = i * width;
      const float weight = factor ? factor[i] : 1, own = scale[i];
      for (i64 c = 0; c < width; ++c) {
        row[c] = widen(unit[at + c]);
        towards[c] = weight * widen(pulled[at + c]);
        slope[c] = widen(grad[at + c]) - towards[c];
      }
      pull[i] = dot(towards, row, width);
      const float along = dot(slope, row, width);
      for (i64 c = 0; c < width; ++c) grad[at + c] = stored<Stored>((slope[c] - along * row[c]) * own);
      for (i64 c = 0; factor && c < width; ++c) unit[at + c] = stored<Stored>(row[c] * weight);
    }
  }
}

}  // namespace

GCL_EXPORT i64 gcl_unit_rows(i64 is_half, const void* x, i64 count, i64 width, void* unit,
                             float* scale, i64 threads) try {
  is_half ? unit_rows((const Half*)x, count, width, (Half*)unit, scale, threads)
          : unit_rows((const float*)x, count, width, (float*)unit, scale, threads);
  return 0;
}
GCL_CATCH

// `factor` may be null.
GCL_EXPORT i64 gcl_pull_back(i64 is_half, void* unit, const float* scale, i64 count, i64 width,
                             const void* pulled, const float* factor, void* grad, float* pull,
                             i64 threads) try {
  is_half ? pull_back((Half*)unit, scale, count, width, (const Half*)pulled, factor, (Half*)grad, pull, threads)
          : pull_back((float*)unit, scale, count, width, (const float*)pulled, factor, (float*)grad, pull, threads);
  return 0;
}
GCL_CATCH
