// Scoring, masking and top-k in one pass: scores live in the L1 cache only, and
// nearly all are dismissed by one comparison with the k-th best so far.
#include <vector>

#include "matmul.h"
#include "shortlist.h"
#include "simd.h"

using namespace gcl;

namespace {

constexpr i64 kBlock = 30;  // Keys scored at a time; a bit each in a 32-bit word.
constexpr i64 kAhead = 16;  // Keys between a prefetch and its use.

// The best keys of one query, outside its barred ones. A tie goes to the lower index.
class Leaders {
 public:
  explicit Leaders(i64 k) : best_(k) {}

  void start(const i32* barred, const i32* barred_end) {
    best_.clear();
    barred_ = barred;
    barred_end_ = barred_end;
  }

  float threshold() const { return best_.threshold(); }

  // Keys are offered in rising order.
  void offer(float score, i64 key) {
    while (barred_ != barred_end_ && *barred_ < key) ++barred_;
    if (barred_ == barred_end_ || *barred_ != key) best_.offer(score, key);
  }

  void absorb(const Leaders& other) { best_.absorb(other.best_); }

  void finish(float* score, i64* index) { best_.finish(score, index); }

 private:
  Shortlist best_;
  const i32 *barred_ = nullptr, *barred_end_ = nullptr;
};

struct Keys {
  const float* rows;
  const bool* mask;
  i64 count, width;
};

void rank_one(const float* query, const Keys& keys, i64 begin, i64 end, Leaders& leaders) {
  for (i64 k = begin; k < end; ++k) {
    if (k + kAhead < end) prefetch(keys.rows + (k + kAhead) * keys.width, keys.width);
    if (keys.mask && !keys.mask[k]) continue;
    const float score = dot(query, keys.rows + k * keys.width, keys.width);
    if (score > leaders.threshold()) leaders.offer(score, k);
  }
}

void rank_panel(const float* queries, i64 count, const Keys& keys, Leaders* leaders,
                float* panel) {
  transpose_panel(queries, count, keys.width, panel);
  alignas(64) float threshold[kPanel], scores[kBlock * kPanel];
  for (i64 q = 0; q < kPanel; ++q) threshold[q] = q < count ? -kInf : kInf;

  for (i64 begin = 0; begin < keys.count; begin += kBlock) {
    const i64 size = std::min(kBlock, keys.count - begin);
    score_panel(keys.rows + begin * keys.width, size, keys.width, panel, scores);
    // Bit k of a query's word: key k is above the threshold.
    BitVec above[kPanel / kLanes] = {};
    for (i64 k = size - 1; k >= 0; --k) {
      GCL_UNROLL for (i64 q = 0; q < kPanel; q += kLanes) {
        BitVec& bits = above[q / kLanes];
        bits += bits - (BitVec)(load(scores + k * kPanel + q) > load(threshold + q));
      }
    }
    u32 words[kPanel];
    std::memcpy(words, above, sizeof words);
    uint64_t hits = 0;
    for (i64 q = 0; q < kPanel; ++q) hits |= uint64_t(words[q] != 0) << q;
    for (; hits; hits &= hits - 1) {
      const int q = __builtin_ctzll(hits);
      for (u32 bits = words[q]; bits; bits &= bits - 1) {
        const int k = __builtin_ctz(bits);
        const float score = scores[k * kPanel + q];
        if (score <= threshold[q] || (keys.mask && !keys.mask[begin + k])) continue;
        leaders[q].offer(score, begin + k);
        threshold[q] = leaders[q].threshold();
      }
    }
  }
}

}  // namespace

// Query i may not get the keys `barred[barred_begin[i] : barred_end[i]]`, which
// are sorted. `barred_begin` and `mask` may be null.
GCL_EXPORT i64 gcl_top_k(const float* query, i64 num_queries, const float* key, i64 num_keys,
                         i64 width, i64 k, const i32* barred, const i64* barred_begin,
                         const i64* barred_end, const bool* mask, float* score, i64* index,
                         i64 threads) try {
  const Keys keys{key, mask, num_keys, width};
  const auto start = [&](Leaders& leaders, i64 q) {
    leaders.start(barred_begin ? barred + barred_begin[q] : nullptr,
                  barred_begin ? barred + barred_end[q] : nullptr);
  };
  if (num_queries < 16) {  // These do not fill a panel, so the threads share out the keys.
    std::vector<Leaders> parts(threads, Leaders(k));
    for (i64 q = 0; q < num_queries; ++q) {
#pragma omp parallel for num_threads(threads)
      for (i64 t = 0; t < threads; ++t) {
        Leaders own = std::move(parts[t]);  // In `parts`, the threads would share a cache line.
        start(own, q);
        rank_one(query + q * width, keys, num_keys * t / threads, num_keys * (t + 1) / threads, own);
        parts[t] = std::move(own);
      }
      for (i64 t = 1; t < threads; ++t) parts[0].absorb(parts[t]);
      parts[0].finish(score + q * k, index + q * k);
    }
    return 0;
  }
  threads = std::min(threads, ceil_div(num_queries, kPanel));
  PerThread<std::vector<Leaders>> teams(threads, std::min(kPanel, num_queries), Leaders(k));
  PerThread<Aligned> panels(threads, width * kPanel);
#pragma omp parallel num_threads(threads)
  {
    std::vector<Leaders> leaders = teams.take();
    const Aligned panel = panels.take();
#pragma omp for schedule(dynamic)
    for (i64 first = 0; first < num_queries; first += kPanel) {
      const i64 count = std::min<i64>(kPanel, num_queries - first);
      for (i64 q = 0; q < count; ++q) start(leaders[q], first + q);
      rank_panel(query + first * width, count, keys, leaders.data(), panel);
      for (i64 q = 0; q < count; ++q) leaders[q].finish(score + (first + q) * k, index + (first + q) * k);
    }
  }
  return 0;
}
GCL_CATCH

// Ranks given scores. Query q scores key j at `scores[q * query_step + j * key_step]`, and one of
// the steps is 1. It writes places in the order of a tie: key j has `place[j]`, or -1 if it may not
// be listed. Query q may not get the sorted keys `barred[barred_ptr[q] : barred_ptr[q + 1]]`.
GCL_EXPORT i64 gcl_best_of(const float* scores, i64 num_queries, i64 num_keys, i64 query_step,
                           i64 key_step, i64 k, const i64* barred_ptr, const i32* barred,
                           const i32* place, float* score, i64* index) try {
  constexpr i64 kRun = 32;  // Scores that lie side by side are compared at a time.
  const bool is_by_query = key_step == 1;
  const i64 team = is_by_query ? 1 : kRun;
  std::vector<Shortlist> lists(team, Shortlist(k));
  for (i64 first = 0; first < num_queries; first += team) {
    const i64 size = std::min(team, num_queries - first);
    float threshold[kRun];
    std::fill_n(threshold, kRun, -kInf);
    for (Shortlist& list : lists) list.clear();
    for (i64 begin = 0; begin < num_keys; begin += is_by_query ? kRun : 1) {
      const float* run = scores + first * query_step + begin * key_step;
      const int length = is_by_query ? std::min(kRun, num_keys - begin) : size;
      u32 bits = 0;
      for (int n = 0; n < length; ++n) bits |= u32(run[n] >= threshold[n]) << n;
      if (!bits) continue;
      for (; bits; bits &= bits - 1) {
        const i64 n = __builtin_ctz(bits), own = is_by_query ? 0 : n, key = begin + n - own;
        const i64* range = barred_ptr + first + own;
        if (place[key] < 0 || std::binary_search(barred + range[0], barred + range[1], key)) continue;
        lists[own].offer(run[n], place[key]);
        threshold[n] = lists[own].threshold();
      }
      if (is_by_query) std::fill_n(threshold, kRun, lists[0].threshold());
    }
    for (i64 n = 0; n < size; ++n) lists[n].finish(score + (first + n) * k, index + (first + n) * k);
  }
  return 0;
}
GCL_CATCH

// See `Sketch` in `scoring/sketch.py`. A word holds four columns of one key. Shifted to the top, a byte
// has the lower ones as a fraction, so it is off by less than 1.5 steps with its rounding.
GCL_EXPORT i64 gcl_sketched_top_k(const float* query, const float* key, i64 num_keys, i64 width,
                                  const i32* words, const float* row_scale,
                                  const float* column_scale, i64 k, const i32* barred,
                                  i64 num_barred, const bool* mask, float* score, i64* index) try {
  constexpr i64 kKeys = 64;
  const i64 depth = ceil_div(width, 4);
  std::vector<float> factor(4 * depth);
  float total = 0;
  for (i64 c = 0; c < width; ++c) total += std::abs(factor[c] = query[c] * column_scale[c]);
  for (float& x : factor) x = x / total * 0x1p-24f;

  Leaders leaders(k);
  leaders.start(barred, barred + num_barred);
  for (i64 first = 0; first < num_keys; first += kKeys) {
    Vec sum[kKeys / kLanes] = {};
    for (i64 w = 0; w < depth; ++w) {
      GCL_UNROLL for (i64 v = 0; v < kKeys / kLanes; ++v) {
        BitVec word;
        std::memcpy(&word, words + first * depth + w * kKeys + v * kLanes, sizeof word);
        GCL_UNROLL for (int b = 0; b < 4; ++b) {
          sum[v] += factor[4 * w + b] * __builtin_convertvector(IntVec(word << (24 - 8 * b)), Vec);
        }
      }
    }
    float bound[kKeys];
    std::memcpy(bound, sum, sizeof bound);
    const i64 count = std::min(kKeys, num_keys - first);
    const float threshold = leaders.threshold();
    i32 dismissed = 0;  // A bound that is no number dismisses nothing.
    for (i64 j = 0; j < count; ++j) {
      bound[j] = (bound[j] + 1.6f) * row_scale[first + j] * total;
      dismissed += bound[j] < threshold;
    }
    for (i64 j = 0; j < count && dismissed < count; ++j) {
      if (bound[j] < leaders.threshold() || (mask && !mask[first + j])) continue;
      const float value = dot(query, key + (first + j) * width, width);
      if (value > leaders.threshold()) leaders.offer(value, first + j);
    }
  }
  leaders.finish(score, index);
  return 0;
}
GCL_CATCH
