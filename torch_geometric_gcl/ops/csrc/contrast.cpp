// InfoNCE and both of its gradients in one pass, without the matrix of logits.
//
// Queries are taken a panel of 64 at a time. A panel's exponentials against all
// keys are kept until its softmax is known, and then yield both gradients: three
// dense products, where recomputing the logits would take four. Threads share
// out fixed chunks of keys, so results do not depend on their number.
//
// Where rows are contrasted among themselves, the logits are symmetric. A panel then
// takes the gradient of both (q, k) and (k, q) for the keys of earlier panels, whose
// softmax is known, and skips the later keys: two dense products instead of three.
#include <vector>

#include "matmul.h"
#include "simd.h"

using namespace gcl;

namespace {

constexpr float kMinNorm = 1e-12f;
constexpr float kLowest = std::numeric_limits<float>::lowest();
constexpr i64 kBlock = 48;  // Keys whose gradients are taken together.
constexpr i64 kMaxChunks = 64;
constexpr i64 kCached = 1 << 19;  // Floats of keys that are worth pinning to a core.
constexpr int kVectors = kPanel / kLanes;

// Hands out cache-aligned pieces of the caller's workspace.
struct Arena {
  float* base;
  i64 used = 0;

  float* take(i64 count) {
    float* piece = base ? base + used : nullptr;
    used += ceil_div(count, 16) * 16;
    return piece;
  }
};

// The rows of one side that take part: scaled, packed and padded with zeros.
struct Side {
  i64 count, width, padded;
  float *rows, *grad, *inverse_norm;

  // `whole_grad` is the result's buffer if every row takes part. Where no
  // padding is needed either, the gradient is summed right there.
  Side(Arena& arena, i64 count, i64 width, bool with_grad, float* whole_grad = nullptr)
      : count(count),
        width(width),
        padded(ceil_div(width, kLanes) * kLanes),
        rows(arena.take(count * padded)),
        grad(whole_grad && padded == width ? whole_grad : arena.take(with_grad * count * padded)),
        inverse_norm(arena.take(count)) {}

  void pack(const float* x, const i64* index, bool normalize, float scale, bool with_grad) {
#pragma omp for schedule(static)
    for (i64 i = 0; i < count; ++i) {
      const float* from = x + index[i] * width;
      float* to = rows + i * padded;
      inverse_norm[i] = normalize ? 1 / std::max(std::sqrt(dot(from, from, width)), kMinNorm) : 1;
      const float factor = inverse_norm[i] * scale;
      for (i64 c = 0; c < width; ++c) to[c] = from[c] * factor;
      std::fill(to + width, to + padded, 0.f);
      if (with_grad) std::fill_n(grad + i * padded, padded, 0.f);
    }
  }

  // The chain rule through `pack`. A row too short to normalise has no
  // direction, and gets no gradient.
  void unpack_grad(float* out, const i64* index, bool normalize, float scale) const {
#pragma omp for schedule(static)
    for (i64 i = 0; i < count; ++i) {
      const float *g = grad + i * padded, *row = rows + i * padded;
      const float along = normalize ? dot(g, row, padded) / (scale * scale) : 0;
      const float factor = inverse_norm[i] >= 1 / kMinNorm ? 0 : inverse_norm[i] * scale;
      float* to = out + index[i] * width;
      for (i64 c = 0; c < width; ++c) to[c] = (g[c] - along * row[c]) * factor;
    }
  }
};

// What the softmax of a panel needs, one entry per query.
struct Panel {
  i64 first, count;
  alignas(64) float peak[kPanel], total[kPanel], weight[kPanel];
  i64 group[kPanel];
};

struct Contrast {
  Side query, key;
  i64 chunk_size, num_chunks;
  float *exps, *chunk_peak, *chunk_total, *chunk_grad, *positive_logit;
  float *mirror_weight, *mirror_factor;  // Of the rows whose softmax is known.
  // Per packed row; the last two may be null.
  const i64* positive;
  const float *weight, *bias;
  const i64* group;
  bool exclude_positive, symmetric;
  float ceiling;  // If symmetric, no logit is larger.

  Contrast(Arena& arena, i64 num_queries, i64 num_keys, i64 width, bool with_grad,
           float* whole_key_grad)
      : query(arena, num_queries, width, with_grad),
        key(arena, num_keys, width, with_grad, whole_key_grad),
        chunk_size(std::max<i64>(ceil_div(num_keys, kMaxChunks * kBlock), 2) * kBlock),
        num_chunks(ceil_div(num_keys, chunk_size)),
        exps(arena.take(num_keys * kPanel)),
        chunk_peak(arena.take(num_chunks * kPanel)),
        chunk_total(arena.take(num_chunks * kPanel)),
        chunk_grad(arena.take(num_chunks * kPanel * key.padded)),
        positive_logit(arena.take(num_queries)),
        mirror_weight(arena.take(num_queries)),
        mirror_factor(arena.take(num_queries)) {}

  i64 chunk_end(i64 chunk) const { return std::min((chunk + 1) * chunk_size, key.count); }

  // The keys from here on are left to later panels.
  i64 reach(const Panel& panel) const { return symmetric ? panel.first + panel.count : key.count; }

  // Adds the bias, notes the positives' logits, and bars the excluded keys.
  void adjust_logits(const Panel& panel, i64 begin, i64 end) const {
    for (i64 k = begin; bias && k < end; ++k) {
      for (i64 q = 0; q < kPanel; ++q) exps[k * kPanel + q] += bias[k];
    }
    for (i64 q = 0; q < panel.count; ++q) {
      const i64 k = positive[panel.first + q];
      if (k >= begin && k < end) positive_logit[panel.first + q] = exps[k * kPanel + q];
    }
    for (i64 k = begin; group && k < end; ++k) {
      float* row = exps + k * kPanel;
      for (i64 q = 0; q < panel.count; ++q) row[q] = group[k] == panel.group[q] ? -kInf : row[q];
    }
    for (i64 q = 0; (group || exclude_positive) && q < panel.count; ++q) {
      const i64 k = positive[panel.first + q];
      if (k < begin || k >= end) continue;
      exps[k * kPanel + q] = exclude_positive ? -kInf : positive_logit[panel.first + q];
    }
  }

  // exps = exp(logits - the chunk's largest logit), and their sums.
  void exponentiate(const Panel& panel, const float* transposed, i64 chunk) const {
    const i64 begin = chunk * chunk_size, end = chunk_end(chunk);
    score_panel(key.rows + begin * key.padded, end - begin, key.padded, transposed,
                exps + begin * kPanel);
    adjust_logits(panel, begin, end);
    Vec peak[kVectors], total[kVectors] = {};
    for (Vec& value : peak) value = splat(kLowest);
    float *const first = exps + begin * kPanel, *const last = exps + end * kPanel;
    for (float* row = first; row < last; row += kPanel) {
      GCL_UNROLL for (int v = 0; v < kVectors; ++v) peak[v] = vmax(load(row + v * kLanes), peak[v]);
    }
    for (float* row = first; row < last; row += kPanel) {
      GCL_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Vec value = vexp(load(row + v * kLanes) - peak[v]);
        store(row + v * kLanes, value);
        total[v] += value;
      }
    }
    std::memcpy(chunk_peak + chunk * kPanel, peak, sizeof peak);
    std::memcpy(chunk_total + chunk * kPanel, total, sizeof total);
  }

  void join_chunks(Panel& panel) const {
    for (i64 q = 0; q < kPanel; q += kLanes) {
      Vec peak = splat(kLowest), total{};
      for (i64 c = 0; c < num_chunks; ++c) peak = vmax(load(chunk_peak + c * kPanel + q), peak);
      for (i64 c = 0; c < num_chunks; ++c) {
        total += load(chunk_total + c * kPanel + q) * vexp(load(chunk_peak + c * kPanel + q) - peak);
      }
      store(panel.peak + q, peak);
      store(panel.total + q, total);
    }
    for (i64 q = 0; q < kPanel; ++q) {
      const bool live = q < panel.count && panel.total[q] != 0;
      panel.weight[q] = live ? weight[panel.first + q] : 0;
    }
  }

  // Turns the chunk's exponentials into d loss / d logits, and multiplies out.
  void differentiate(const Panel& panel, i64 chunk) const {
    Vec factor[kVectors], height[kVectors] = {};
    for (int v = 0; v < kVectors; ++v) {
      const i64 q = v * kLanes;
      const Vec share = vexp(load(chunk_peak + chunk * kPanel + q) - load(panel.peak + q));
      factor[v] = load(panel.weight + q) * share / vmax(splat(1), load(panel.total + q));
      if (symmetric) height[v] = vexp(load(chunk_peak + chunk * kPanel + q) - ceiling);
    }
    const i64 first = chunk * chunk_size, width = key.padded;
    const i64 end = std::min(chunk_end(chunk), reach(panel)), known = symmetric ? panel.first : 0;
    for (i64 begin = first; begin < end; begin += kBlock) {
      const i64 count = std::min(kBlock, end - begin);
      alignas(64) float slope[kBlock * kPanel];
      for (i64 k = 0; k < count; ++k) {
        const float mirror = begin + k < known ? mirror_factor[begin + k] : 0;
        GCL_UNROLL for (int v = 0; v < kVectors; ++v) {
          const i64 at = k * kPanel + v * kLanes;
          const Vec value = load(exps + begin * kPanel + at) * (factor[v] + height[v] * mirror);
          store(slope + at, (value < 1e-30f) & (value > -1e-30f) ? Vec{} : value);
        }
      }
      for (i64 q = 0; q < panel.count; ++q) {
        const i64 k = positive[panel.first + q] - begin;
        if (k < 0 || k >= count) continue;
        slope[k * kPanel + q] -= panel.weight[q] + (begin + k < known ? mirror_weight[begin + k] : 0);
      }
      float *keys = key.rows + begin * width, *key_grad = key.grad + begin * width;
      float* query_grad = chunk_grad + chunk * kPanel * width;
      multiply({slope, kPanel, 1, query.rows + panel.first * width, key_grad, count, panel.count,
                width, true, {key_grad + 12 * width, keys}});
      multiply({slope, 1, kPanel, keys, query_grad, panel.count, count, width, begin != first,
                {query_grad + 12 * width, exps + (begin + kBlock) * kPanel}});
    }
  }

  void add_query_grad(const Panel& panel, i64 q) const {
    float* to = query.grad + (panel.first + q) * key.padded;
    for (i64 chunk = 0; chunk * chunk_size < reach(panel); ++chunk) {
      const float* from = chunk_grad + (chunk * kPanel + q) * key.padded;
      for (i64 c = 0; c < key.padded; c += kLanes) store(to + c, load(to + c) + load(from + c));
    }
  }

  // Runs inside a parallel region. One visit to a chunk finishes a panel and
  // starts the next, so its keys and exponentials are fetched once for both.
  void run(float* loss, const i64* query_index, bool with_grad, float* transposed) const {
    const i64 width = key.padded;
    Panel old{}, panel{};
    const auto visit = [&](i64 chunk) {
      if (old.count && with_grad) differentiate(old, chunk);
      if (panel.count) exponentiate(panel, transposed, chunk);
    };
    do {
      old = panel;
      panel.first += panel.count;
      panel.count = std::min(kPanel, query.count - panel.first);
      transpose_panel(query.rows + panel.first * width, panel.count, width, transposed);
      for (i64 q = 0; group && q < panel.count; ++q) panel.group[q] = group[positive[panel.first + q]];
      if (symmetric || key.count * width > kCached) {
#pragma omp for schedule(dynamic, 2)
        for (i64 chunk = 0; chunk < num_chunks; ++chunk) visit(chunk);
      } else {
#pragma omp for schedule(static)
        for (i64 chunk = 0; chunk < num_chunks; ++chunk) visit(chunk);
      }
      if (panel.count) join_chunks(panel);
#pragma omp for schedule(static)
      for (i64 q = 0; q < kPanel; ++q) {
        if (q < old.count && with_grad) add_query_grad(old, q);
        if (q >= panel.count) continue;
        const float gap = panel.peak[q] - positive_logit[panel.first + q];
        loss[query_index[panel.first + q]] = panel.total[q] != 0 ? gap + std::log(panel.total[q]) : 0;
        if (!symmetric) continue;
        mirror_weight[panel.first + q] = panel.weight[q];
        mirror_factor[panel.first + q] =
            panel.total[q] != 0 ? panel.weight[q] * std::exp(ceiling - panel.peak[q]) / panel.total[q] : 0;
      }
    } while (panel.count);
  }
};

}  // namespace

// The number of floats that `gcl_info_nce` needs as workspace.
GCL_EXPORT i64 gcl_info_nce_workspace(i64 num_queries, i64 num_keys, i64 width, i64 with_grad,
                                      float* whole_key_grad) {
  Arena arena{nullptr};
  Contrast(arena, num_queries, num_keys, width, with_grad, whole_key_grad);
  return arena.used;
}

// Only the rows in `query_index` and `key_index` are read and written.
// `positive`, `weight`, `bias` and `group` follow the order of those lists.
// `whole_key_grad` is `key_grad` if all keys are listed, and else null.
// If `symmetric`, only the sum of the two gradients is right.
GCL_EXPORT i64 gcl_info_nce(const float* query, const i64* query_index, i64 num_queries,
                            const float* key, const i64* key_index, i64 num_keys, i64 width,
                            const i64* positive, const float* weight, const float* bias,
                            const i64* group, double temperature, i64 normalize,
                            i64 exclude_positive, i64 symmetric, float* workspace, float* loss,
                            float* query_grad, float* key_grad, float* whole_key_grad,
                            i64 threads) try {
  const bool with_grad = query_grad != nullptr;
  const float scale = 1 / temperature;
  Arena arena{workspace};
  Contrast contrast(arena, num_queries, num_keys, width, with_grad, whole_key_grad);
  contrast.positive = positive;
  contrast.weight = weight;
  contrast.bias = bias;
  contrast.group = group;
  contrast.exclude_positive = exclude_positive;
  contrast.symmetric = symmetric;
  contrast.ceiling = scale;
  PerThread<Aligned> panels(threads, contrast.key.padded * kPanel);
#pragma omp parallel num_threads(threads)
  {
    contrast.query.pack(query, query_index, normalize, scale, with_grad);
    contrast.key.pack(key, key_index, normalize, 1, with_grad);
    contrast.run(loss, query_index, with_grad, panels.take());
    if (with_grad) {
      contrast.query.unpack_grad(query_grad, query_index, normalize, scale);
      contrast.key.unpack_grad(key_grad, key_index, normalize, 1);
    }
  }
  return 0;
}
GCL_CATCH
