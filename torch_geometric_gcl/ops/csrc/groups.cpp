// The log-sum-exp of each query over the keys of its group, and both gradients, in one pass.
//
// A thread takes a whole group, so results do not depend on the number of threads. The group's
// keys are packed once, and stay in the cache while its queries pass them, a panel at a time.
#include <type_traits>
#include <vector>

#include "group_products.h"

using namespace gcl;

namespace {

constexpr int kVectors = kPanel / kLanes;

// The tables of one side, and the rows of each group. A row of -1 is padding.
struct Side {
  const void* x;
  const i64* groups;
  i64 group_size;
  const float* extra;  // The weight of each query, or the bias of each key.
  void* grad;
};

template <class Stored, class Products>
class Worker {
 public:
  Worker(const Side& query, const Side& key, i64 width, float scale, float* value)
      : query_(query),
        key_(key),
        width_(width),
        padded_(ceil_div(width, Products::kUnit) * Products::kUnit),
        scale_(scale),
        value_(value),
        query_rows_(query.group_size),
        key_rows_(key.group_size),
        products_(key.group_size, padded_),
        keys_(key.group_size * padded_),
        key_grad_(key.group_size * padded_),
        bias_(key.group_size),
        exps_(key.group_size * kPanel),
        queries_(kPanel * padded_),
        query_grad_(kPanel * padded_) {}

  void run(i64 group) {
    const i64 num_queries = members(query_, group, query_rows_.data());
    num_keys_ = members(key_, group, key_rows_.data());
    if (!num_keys_ || !num_queries) return;
    pack(key_, key_rows_.data(), num_keys_, 1, keys_);
    products_.set_keys(keys_, num_keys_);
    for (i64 k = 0; k < num_keys_; ++k) bias_[k] = key_.extra ? key_.extra[key_rows_[k]] : 0;
    for (i64 first = 0; first < num_queries; first += kPanel) {
      const i64 *rows = query_rows_.data() + first, count = std::min(kPanel, num_queries - first);
      pack(query_, rows, count, scale_, queries_);
      std::fill(queries_ + count * padded_, queries_ + kPanel * padded_, 0.f);
      products_.logits(queries_, exps_);
      float factor[kPanel] = {};
      exponentiate(rows, count, factor);
      if (!query_.grad) continue;
      products_.gradients({exps_, factor, count, query_grad_, key_grad_, first > 0});
      unpack(query_grad_, rows, count, scale_, query_);
    }
    if (key_.grad) unpack(key_grad_, key_rows_.data(), num_keys_, 1, key_);
  }

 private:
  static i64 members(const Side& side, i64 group, i64* rows) {
    const i64* listed = side.groups + group * side.group_size;
    return std::copy_if(listed, listed + side.group_size, rows, [](i64 r) { return r >= 0; }) - rows;
  }

  void pack(const Side& side, const i64* rows, i64 count, float scale, float* to) const {
    const Stored* x = static_cast<const Stored*>(side.x);
    for (i64 i = 0; i < count; ++i, to += padded_) {
      prefetch(x + rows[std::min(i + 8, count - 1)] * width_, width_);
      const Stored* from = x + rows[i] * width_;
      for (i64 c = 0; c < width_; ++c) to[c] = widen(from[c]) * scale;
      std::fill(to + width_, to + padded_, 0.f);
    }
  }

  void unpack(const float* from, const i64* rows, i64 count, float scale, const Side& side) const {
    Stored* grad = static_cast<Stored*>(side.grad);
    for (i64 i = 0; i < count; ++i, from += padded_) {
      prefetch(grad + rows[std::min(i + 8, count - 1)] * width_, width_);
      Stored* to = grad + rows[i] * width_;
      for (i64 c = 0; c < width_; ++c) to[c] = stored<Stored>(from[c] * scale);
    }
  }

  // Leaves exp(logits - their peak), and the `factor` that turns those into the gradient.
  void exponentiate(const i64* rows, i64 count, float* factor) {
    float* const exps = exps_;
    const float* const bias = bias_;
    Vec peak[kVectors], total[kVectors] = {};
    for (Vec& value : peak) value = splat(std::numeric_limits<float>::lowest());
    for (i64 k = 0; k < num_keys_; ++k) {
      const float* row = exps + k * kPanel;
      GCL_UNROLL for (int v = 0; v < kVectors; ++v) peak[v] = vmax(load(row + v * kLanes) + bias[k], peak[v]);
    }
    for (i64 k = 0; k < num_keys_; ++k) {
      float *row = exps + k * kPanel, own = bias[k];
      GCL_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Vec value = vexp<std::is_same_v<Stored, Half>>((load(row + v * kLanes) + own) - peak[v]);
        store(row + v * kLanes, value);
        total[v] += value;
      }
    }
    for (i64 q = 0; q < count; ++q) {
      const i64 v = q / kLanes, lane = q % kLanes;
      factor[q] = query_.extra[rows[q]] / total[v][lane];
      value_[rows[q]] = peak[v][lane] + std::log(total[v][lane]);
    }
  }

  Side query_, key_;
  i64 width_, padded_, num_keys_ = 0;
  float scale_, *value_;
  std::vector<i64> query_rows_, key_rows_;
  Products products_;
  Aligned keys_, key_grad_, bias_, exps_, queries_, query_grad_;
};

template <class Worker, class... Args>
void run_all(i64 num_groups, i64 threads, Args... args) {
  threads = std::clamp<i64>(num_groups, 1, threads);
  PerThread<Worker> workers(threads, args...);
#pragma omp parallel num_threads(threads)
  {
    Worker worker = workers.take();
#pragma omp for schedule(dynamic)
    for (i64 group = 0; group < num_groups; ++group) worker.run(group);
  }
}

}  // namespace

// See `group_logsumexp` in `backends/reference.py`. It writes the values and the gradients of the
// rows that meet another. The tables and their gradients are of floats or of bfloat16. `bias` may
// be null, and so may both gradients.
GCL_EXPORT i64 gcl_group_logsumexp(i64 is_half, const void* query, const i64* query_groups,
                                   i64 query_size, const void* key, const i64* key_groups,
                                   i64 key_size, i64 num_groups, i64 width, const float* weight,
                                   const float* bias, double temperature, float* value,
                                   void* query_grad, void* key_grad, i64 threads) try {
  using Wide = Worker<float, FloatProducts>;
  using Narrow = Worker<Half, std::conditional_t<kHasPairs, PairProducts, FloatProducts>>;
  const Side queries{query, query_groups, query_size, weight, query_grad};
  const Side keys{key, key_groups, key_size, bias, key_grad};
  const float scale = 1 / temperature;
  is_half ? run_all<Narrow>(num_groups, threads, queries, keys, width, scale, value)
          : run_all<Wide>(num_groups, threads, queries, keys, width, scale, value);
  return 0;
}
GCL_CATCH
