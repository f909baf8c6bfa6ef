// The log-sum-exp of each query over the keys of its group, and both gradients, in one pass.
//
// A thread takes a whole group, so results do not depend on the number of threads. The group's
// keys are packed once, and stay in the cache while its queries pass them, a panel at a time.
#include <vector>

#include "matmul.h"
#include "simd.h"

using namespace gcl;

namespace {

constexpr i64 kBlock = 48;  // Keys whose gradients are taken together.
constexpr int kVectors = kPanel / kLanes;

// The tables of one side, and the rows of each group. A row of -1 is padding.
struct Side {
  const float* x;
  const i64* groups;
  i64 group_size;
  const float* extra;  // The weight of each query, or the bias of each key.
  float* grad;
};

class Worker {
 public:
  Worker(const Side& query, const Side& key, i64 width, float scale, float* value)
      : query_(query),
        key_(key),
        width_(width),
        padded_(ceil_div(width, kLanes) * kLanes),
        scale_(scale),
        value_(value),
        query_rows_(query.group_size),
        key_rows_(key.group_size),
        keys_(key.group_size * padded_),
        key_grad_(key.group_size * padded_),
        exps_(key.group_size * kPanel),
        queries_(kPanel * padded_),
        query_grad_(kPanel * padded_),
        panel_(kPanel * padded_) {}

  void run(i64 group) {
    const i64 num_queries = members(query_, group, query_rows_.data());
    num_keys_ = members(key_, group, key_rows_.data());
    if (!num_keys_ || !num_queries) return;
    pack(key_.x, key_rows_.data(), num_keys_, 1, keys_);
    for (i64 first = 0; first < num_queries; first += kPanel) {
      const i64 *rows = query_rows_.data() + first, count = std::min(kPanel, num_queries - first);
      Vec factor[kVectors];
      exponentiate(rows, count, factor);
      if (!query_.grad) continue;
      differentiate(count, factor, first > 0);
      unpack(query_grad_, rows, count, scale_, query_.grad);
    }
    if (key_.grad) unpack(key_grad_, key_rows_.data(), num_keys_, 1, key_.grad);
  }

 private:
  static i64 members(const Side& side, i64 group, i64* rows) {
    const i64* listed = side.groups + group * side.group_size;
    return std::copy_if(listed, listed + side.group_size, rows, [](i64 r) { return r >= 0; }) - rows;
  }

  void pack(const float* x, const i64* rows, i64 count, float scale, float* to) const {
    for (i64 i = 0; i < count; ++i, to += padded_) {
      prefetch(x + rows[std::min(i + 4, count - 1)] * width_, width_);
      for (i64 c = 0; c < width_; ++c) to[c] = x[rows[i] * width_ + c] * scale;
      std::fill(to + width_, to + padded_, 0.f);
    }
  }

  void unpack(const float* from, const i64* rows, i64 count, float scale, float* grad) const {
    for (i64 i = 0; i < count; ++i, from += padded_) {
      prefetch(grad + rows[std::min(i + 4, count - 1)] * width_, width_);
      for (i64 c = 0; c < width_; ++c) grad[rows[i] * width_ + c] += from[c] * scale;
    }
  }

  // Leaves exp(logits - their peak), and the `factor` that turns those into the gradient.
  void exponentiate(const i64* rows, i64 count, Vec* factor) {
    pack(query_.x, rows, count, scale_, queries_);
    transpose_panel(queries_, count, padded_, panel_);
    score_panel(keys_, num_keys_, padded_, panel_, exps_);
    Vec peak[kVectors], total[kVectors] = {};
    for (Vec& value : peak) value = splat(std::numeric_limits<float>::lowest());
    for (i64 k = 0; k < num_keys_; ++k) {
      const float *row = exps_ + k * kPanel, bias = bias_of(k);
      GCL_UNROLL for (int v = 0; v < kVectors; ++v) peak[v] = vmax(load(row + v * kLanes) + bias, peak[v]);
    }
    for (i64 k = 0; k < num_keys_; ++k) {
      float* row = exps_ + k * kPanel;
      const float bias = bias_of(k);
      GCL_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Vec value = vexp((load(row + v * kLanes) + bias) - peak[v]);
        store(row + v * kLanes, value);
        total[v] += value;
      }
    }
    for (i64 q = 0; q < kPanel; ++q) {
      const i64 v = q / kLanes, lane = q % kLanes;
      factor[v][lane] = q < count ? query_.extra[rows[q]] / total[v][lane] : 0;
      if (q < count) value_[rows[q]] = peak[v][lane] + std::log(total[v][lane]);
    }
  }

  void differentiate(i64 count, const Vec* factor, bool has_key_grad) {
    for (i64 begin = 0; begin < num_keys_; begin += kBlock) {
      const i64 size = std::min(kBlock, num_keys_ - begin);
      float *slope = exps_ + begin * kPanel, *keys = keys_ + begin * padded_;
      for (float* row = slope; row < slope + size * kPanel; row += kPanel) {
        GCL_UNROLL for (int v = 0; v < kVectors; ++v) {
          const Vec value = load(row + v * kLanes) * factor[v];
          store(row + v * kLanes, (value < 1e-30f) & (value > -1e-30f) ? Vec{} : value);
        }
      }
      float* key_grad = key_grad_ + begin * padded_;
      multiply({slope, kPanel, 1, queries_, key_grad, size, count, padded_, has_key_grad,
                {key_grad + 12 * padded_, keys}});
      multiply({slope, 1, kPanel, keys, query_grad_, count, size, padded_, begin > 0,
                {query_grad_ + 12 * padded_, slope + kBlock * kPanel}});
    }
  }

  float bias_of(i64 k) const { return key_.extra ? key_.extra[key_rows_[k]] : 0; }

  Side query_, key_;
  i64 width_, padded_, num_keys_ = 0;
  float scale_, *value_;
  std::vector<i64> query_rows_, key_rows_;
  Aligned keys_, key_grad_, exps_, queries_, query_grad_, panel_;
};

}  // namespace

// See `group_logsumexp` in `backends/reference.py`. It writes the values of the queries that meet
// a key, and adds to the gradients. `bias` may be null, and so may both gradients.
GCL_EXPORT i64 gcl_group_logsumexp(const float* query, const i64* query_groups, i64 query_size,
                                   const float* key, const i64* key_groups, i64 key_size,
                                   i64 num_groups, i64 width, const float* weight,
                                   const float* bias, double temperature, float* value,
                                   float* query_grad, float* key_grad, i64 threads) try {
  threads = std::clamp<i64>(num_groups, 1, threads);
  PerThread<Worker> workers(threads, Side{query, query_groups, query_size, weight, query_grad},
                            Side{key, key_groups, key_size, bias, key_grad}, width,
                            float(1 / temperature), value);
#pragma omp parallel num_threads(threads)
  {
    Worker worker = workers.take();
#pragma omp for schedule(dynamic)
    for (i64 group = 0; group < num_groups; ++group) worker.run(group);
  }
  return 0;
}
GCL_CATCH
