// Rows of a product of two sparse matrices. Each is summed in a dense scratch row, of which only
// the touched columns are read, so the time follows the terms and not the width.
#include <limits>
#include <memory>

#include "shortlist.h"
#include "simd.h"

using namespace gcl;

namespace {

struct Sparse {
  const i64* ptr;
  const i32* col;
  const float* value;
};

// Calls `add(column, term)` for each term of one row of left @ right.
template <class Add>
GCL_INLINE void each_term(const Sparse& left, const Sparse& right, i64 row, Add add) {
  const i64 end = left.ptr[row + 1];
  for (i64 e = left.ptr[row]; e < end; ++e) {
    __builtin_prefetch(right.ptr + left.col[std::min(e + 8, end - 1)]);
    const i64 soon = right.ptr[left.col[std::min(e + 3, end - 1)]];
    prefetch(right.col + soon, 32);
    prefetch(right.value + soon, 32);
    const double weight = left.value[e];
    const i64 last = right.ptr[left.col[e] + 1];
    for (i64 at = right.ptr[left.col[e]]; at < last; ++at) add(right.col[at], weight * right.value[at]);
  }
}

// Returns a bound that the k-th largest of some values reaches, so that few others enter a heap
// only to leave it. It counts the positive ones by their leading bits.
float lower_bound_of_best(const float* values, i64 count, i64 k) {
  constexpr int kDropped = 20, kBuckets = 1 << (31 - kDropped);
  if (count < 2 * k + 128) return -kInf;
  i32 counts[kBuckets] = {}, highest = 0;
  for (i64 n = 0; n < count; ++n) {
    const float positive = values[n] > 0 ? values[n] : 0.f;
    i32 bits;
    std::memcpy(&bits, &positive, sizeof bits);
    ++counts[bits >> kDropped];
    highest = std::max(highest, bits >> kDropped);
  }
  for (i32 bucket = highest; bucket > 0; --bucket) {
    if ((k -= counts[bucket]) > 0) continue;
    const i32 bits = bucket << kDropped;
    float bound;
    std::memcpy(&bound, &bits, sizeof bound);
    return bound;
  }
  return -kInf;
}

struct Scratch {
  Scratch(i64 width, i64 k) : sum(width), value(width), touched(width + 1), is_taken(width), best(k) {}

  std::vector<double> sum;
  std::vector<float> value;  // That of each touched column.
  std::vector<i32> touched;
  std::vector<uint16_t> is_taken;  // Touched or barred. A byte's stores could alias anything.
  Shortlist best;
};

}  // namespace

// Writes the best k entries of each row, zeros among them, and their places in `order`, which
// decides a tie. `place` is the inverse of `order`. An entry is divided by `row_norm[row] *
// col_norm[col] + shrinkage`. The norms, `mask` and `barred_ptr` may be null.
GCL_EXPORT i64 gcl_product_top_k(const i64* left_ptr, const i32* left_col, const float* left_value,
                                 const i64* right_ptr, const i32* right_col,
                                 const float* right_value, i64 num_rows, i64 width,
                                 const i32* order, const i32* place, const bool* mask,
                                 const i64* barred_ptr, const i32* barred, const double* row_norm,
                                 const double* col_norm, double shrinkage, i64 k, float* score,
                                 i64* index, i64 threads) try {
  const Sparse left{left_ptr, left_col, left_value}, right{right_ptr, right_col, right_value};
  PerThread<Scratch> scratches(threads, width, k);
#pragma omp parallel num_threads(threads)
  {
    Scratch own = scratches.take();
    double* const sum = own.sum.data();
    float* const value = own.value.data();
    i32* const touched = own.touched.data();
    uint16_t* const is_taken = own.is_taken.data();
#pragma omp for schedule(dynamic, 16)
    for (i64 row = 0; row < num_rows; ++row) {
      const i64 first = barred_ptr ? barred_ptr[row] : 0, last = barred_ptr ? barred_ptr[row + 1] : 0;
      for (i64 e = first; e < last; ++e) is_taken[barred[e]] = 1;
      i64 count = 0;
      each_term(left, right, row, [&](i32 col, double term) {
        touched[count] = col;
        count += 1 - is_taken[col];
        is_taken[col] = 1;
        sum[col] += term;
      });

      for (i64 n = 0; n < count; ++n) {
        const i32 col = touched[n];
        value[n] = row_norm ? sum[col] / (row_norm[row] * col_norm[col] + shrinkage) : sum[col];
        if (mask && !mask[col]) value[n] = std::numeric_limits<float>::quiet_NaN();
      }
      own.best.clear();
      float threshold = lower_bound_of_best(value, count, k);
      for (i64 n = 0; n < count; ++n) {
        if (value[n] >= threshold && own.best.offer(value[n], place[touched[n]])) {
          threshold = std::max(threshold, own.best.threshold());
        }
      }
      for (i64 n = 0; n < width && own.best.threshold() <= 0; ++n) {
        const bool is_zero = !is_taken[order[n]] && (!mask || mask[order[n]]);
        if (is_zero && !own.best.offer(0, n)) break;
      }
      own.best.finish(score + row * k, index + row * k);
      for (i64 n = 0; n < count; ++n) sum[touched[n]] = is_taken[touched[n]] = 0;
      for (i64 e = first; e < last; ++e) sum[barred[e]] = is_taken[barred[e]] = 0;
    }
  }
  return 0;
}
GCL_CATCH

// Writes the entries of each row at its `count` columns of `wanted`.
GCL_EXPORT i64 gcl_product_at(const i64* left_ptr, const i32* left_col, const float* left_value,
                              const i64* right_ptr, const i32* right_col, const float* right_value,
                              i64 num_rows, i64 width, const i32* wanted, i64 count,
                              float* out) try {
  const Sparse left{left_ptr, left_col, left_value}, right{right_ptr, right_col, right_value};
  const std::unique_ptr<double[]> scratch(new double[width]);  // Only what is zeroed is read.
  double* const sum = scratch.get();
  for (i64 row = 0; row < num_rows; ++row, wanted += count, out += count) {
    for (i64 n = 0; n < count; ++n) sum[wanted[n]] = 0;
    each_term(left, right, row, [&](i32 col, double term) { sum[col] += term; });
    for (i64 n = 0; n < count; ++n) out[n] = sum[wanted[n]];
  }
  return 0;
}
GCL_CATCH
