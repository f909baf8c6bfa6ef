// Scoring, masking and top-k in one pass: scores live in the L1 cache only, and
// nearly all are dismissed by one comparison with the k-th best so far.
#include <vector>

#include "matmul.h"
#include "simd.h"

using namespace gcl;

namespace {

constexpr i64 kBlock = 30;  // Keys scored at a time; a bit each in a 32-bit word.
constexpr i64 kAhead = 16;  // Keys between a prefetch and its use.

// The best keys of one query. Keys are offered in rising order, so that a tie
// goes to the lower index.
class Leaders {
 public:
  explicit Leaders(i64 k) : heap_(k) {}

  void start(const i32* barred, const i32* barred_end) {
    std::fill(heap_.begin(), heap_.end(), Entry{-kInf, -1});
    barred_ = barred;
    barred_end_ = barred_end;
  }

  float threshold() const { return heap_[0].score; }

  // Takes a score above the threshold.
  void offer(float score, i64 key) {
    while (barred_ != barred_end_ && *barred_ < key) ++barred_;
    if (barred_ != barred_end_ && *barred_ == key) return;
    const Entry entry{score, key};
    size_t at = 0;
    for (size_t child = 1; child < heap_.size(); at = child, child = 2 * at + 1) {
      child += child + 1 < heap_.size() && better(heap_[child], heap_[child + 1]);
      if (better(heap_[child], entry)) break;
      heap_[at] = heap_[child];
    }
    heap_[at] = entry;
  }

  // Takes over the best of keys that all come after its own.
  void absorb(Leaders& later) {
    std::sort(later.heap_.begin(), later.heap_.end(), better);
    for (const Entry& entry : later.heap_) {
      if (entry.score > threshold()) offer(entry.score, entry.key);
    }
  }

  void finish(float* score, i64* index) {
    std::sort(heap_.begin(), heap_.end(), better);
    for (const Entry& entry : heap_) *score++ = entry.score, *index++ = entry.key;
  }

 private:
  struct Entry {
    float score;
    i64 key;
  };

  static bool better(const Entry& a, const Entry& b) {
    return (a.score > b.score) | ((a.score == b.score) & (a.key < b.key));
  }

  std::vector<Entry> heap_;  // The worst entry is at the root.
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

// See `best_of` in `backends/reference.py`. Query q scores key j at `scores[q * query_step + j *
// key_step]`. A tile of both stays in the cache, whichever way the matrix lies.
GCL_EXPORT i64 gcl_best_of(const float* scores, i64 num_queries, i64 query_step, i64 key_step,
                           i64 k, const i32* barred, const i64* barred_begin,
                           const i64* barred_end, const i64* order, i64 num_listable,
                           float* score, i64* index, i64 threads) try {
  constexpr i64 kQueries = 16, kKeys = 256;
  threads = std::clamp<i64>(ceil_div(num_queries, kQueries), 1, threads);
  PerThread<std::vector<Leaders>> teams(threads, kQueries, Leaders(k));
#pragma omp parallel num_threads(threads)
  {
    std::vector<Leaders> leaders = teams.take();
#pragma omp for schedule(dynamic)
    for (i64 first = 0; first < num_queries; first += kQueries) {
      const i64 last = std::min(first + kQueries, num_queries);
      for (Leaders& own : leaders) own.start(nullptr, nullptr);
      for (i64 begin = 0; begin < num_listable; begin += kKeys) {
        const i64 end = std::min(begin + kKeys, num_listable);
        for (i64 q = first; q < last; ++q) {
          Leaders& own = leaders[q - first];
          for (i64 place = begin; place < end; ++place) {
            const float value = scores[q * query_step + order[place] * key_step];
            if (value > own.threshold() &&
                !std::binary_search(barred + barred_begin[q], barred + barred_end[q], order[place])) {
              own.offer(value, place);
            }
          }
        }
      }
      for (i64 q = first; q < last; ++q) leaders[q - first].finish(score + q * k, index + q * k);
    }
  }
  return 0;
}
GCL_CATCH

// See `Sketch` in `sketch.py`. A word holds four columns of one key. Shifted to the top, a byte
// has the lower ones as a fraction, so it is off by less than 1.5 steps with its rounding.
GCL_EXPORT i64 gcl_sketched_top_k(const float* queries, i64 row, const float* key, i64 num_keys,
                                  i64 width, const i32* words, const float* row_scale,
                                  const float* column_scale, const i64* order, i64 k,
                                  const i64* ptr, const i32* barred, const bool* mask,
                                  float* score, i64* index, i64 threads) try {
  constexpr i64 kKeys = 64;
  const i64 depth = ceil_div(width, 4), panels = ceil_div(num_keys, kKeys);
  const float* query = queries + row * width;
  std::vector<float> factor(4 * depth);
  float total = 0;
  for (i64 c = 0; c < width; ++c) total += std::abs(factor[c] = query[c] * column_scale[c]);
  for (float& x : factor) x = x / total * 0x1p-24f;

  std::vector<Leaders> parts(threads, Leaders(k));
#pragma omp parallel for num_threads(threads)
  for (i64 t = 0; t < threads; ++t) {
    Leaders own = std::move(parts[t]);
    own.start(nullptr, nullptr);
    for (i64 panel = panels * t / threads; panel < panels * (t + 1) / threads; ++panel) {
      Vec sum[kKeys / kLanes] = {};
      for (i64 w = 0; w < depth; ++w) {
        GCL_UNROLL for (i64 v = 0; v < kKeys / kLanes; ++v) {
          BitVec word;
          std::memcpy(&word, words + (panel * depth + w) * kKeys + v * kLanes, sizeof word);
          GCL_UNROLL for (int b = 0; b < 4; ++b) {
            sum[v] += factor[4 * w + b] * __builtin_convertvector(IntVec(word << (24 - 8 * b)), Vec);
          }
        }
      }
      float bound[kKeys];
      std::memcpy(bound, sum, sizeof bound);
      const i64 first = panel * kKeys, count = std::min(kKeys, num_keys - first);
      i32 dismissed = 0;  // A bound that is no number dismisses nothing.
      for (i64 j = 0; j < count; ++j) {
        bound[j] = (bound[j] + 1.6f) * row_scale[first + j] * total;
        dismissed += bound[j] < own.threshold();
      }
      for (i64 j = 0; j < count && dismissed < count; ++j) {
        const i64 at = order[first + j];
        if (bound[j] < own.threshold() || (mask && !mask[at])) continue;
        const float value = dot(query, key + at * width, width);
        if (value > own.threshold() &&
            !std::binary_search(barred + ptr[row], barred + ptr[row + 1], at)) {
          own.offer(value, first + j);
        }
      }
    }
    parts[t] = std::move(own);
  }
  for (i64 t = 1; t < threads; ++t) parts[0].absorb(parts[t]);
  parts[0].finish(score, index);
  for (i64 n = 0; n < k; ++n) index[n] = index[n] < 0 ? -1 : order[index[n]];
  return 0;
}
GCL_CATCH
