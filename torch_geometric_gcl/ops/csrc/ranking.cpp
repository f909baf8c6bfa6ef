// Scoring, masking and top-k in one pass. No score is stored, and nearly all keys are dismissed by
// a bound from their sketch.
#include <vector>

#include "shortlist.h"
#include "sketch.h"

using namespace gcl;

namespace {

constexpr i64 kAhead = 16;  // Keys between a prefetch and its use.
constexpr i64 kTeam = 150;  // Queries that meet a panel of keys while it is in the L1 cache.
constexpr i64 kFew = 12;    // So many queries repay the drawing of a sketch.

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

// Some queries that search a sketch together.
class Team {
 public:
  Team(const Keys& keys, const Sketch& sketch, i64 size, i64 k)
      : keys_(keys),
        sketch_(sketch),
        rounder_(keys.width),
        probes_(size, Probe(sketch.depth())),
        leaders_(size, Leaders(k)) {}

  Leaders& operator[](i64 q) { return leaders_[q]; }

  void search(const float* queries, i64 count) {
    for (i64 q = 0; q < count; ++q) sketch_.aim(queries + q * keys_.width, rounder_, probes_[q]);
    std::fill_n(thresholds_, count, -kInf);
    // The keys that a panel has marked come from memory while the next one is worked on.
    Marks marks[2];
    const i64 num_panels = ceil_div(keys_.count, kPanel);
    for (i64 panel = 0; panel <= num_panels; ++panel) {
      if (panel < num_panels) mark(panel * kPanel, count, marks[panel % 2]);
      if (panel > 0) offer((panel - 1) * kPanel, queries, marks[(panel - 1) % 2]);
    }
  }

 private:
  // The queries that some keys of a panel may suit, and for each a bit for every key.
  struct Marks {
    i64 count;
    i32 query[kTeam];
    uint64_t keys[kTeam];
  };

  void mark(i64 first, i64 count, Marks& marks) const {
    const uint64_t allowed = allowed_from(first);
    uint64_t fetched = 0, found[kIntegerRows];
    marks.count = 0;
    for (i64 q = 0, rows; q < count; q += rows) {
      rows = q + kIntegerRows <= count ? kIntegerRows : 1;
      rows > 1 ? sketch_.mark<kIntegerRows>(&probes_[q], first, found)
               : sketch_.mark<1, std::min<int>(kPanel / kLanes, 8)>(&probes_[q], first, found);
      uint64_t wanted = 0;
      for (i64 r = 0; r < rows; ++r) {
        marks.query[marks.count] = q + r;
        wanted |= marks.keys[marks.count] = found[r] & allowed;
        marks.count += marks.keys[marks.count] != 0;
      }
      for (uint64_t bits = wanted & ~fetched; bits; bits &= bits - 1) {
        prefetch(keys_.rows + (first + __builtin_ctzll(bits)) * keys_.width, keys_.width);
      }
      fetched |= wanted;
    }
  }

  uint64_t allowed_from(i64 first) const {
    const i64 size = std::min(kPanel, keys_.count - first);
    uint64_t bits = ~uint64_t(0) >> (kPanel - size);
    for (i64 j = 0; keys_.mask && j < size; ++j) bits ^= uint64_t(!keys_.mask[first + j]) << j;
    return bits;
  }

  // Each round takes the next marked key of every query. No branch depends on a score or on a
  // count of keys, so the products overlap, and only a key that enters a list costs a wrong guess.
  void offer(i64 first, const float* queries, Marks& marks) {
    struct Scored {
      i32 query, key;
      float score;
    } better[kTeam];
    const i64 width = keys_.width;
    while (marks.count) {
      i64 num_better = 0, num_left = 0;
      for (i64 n = 0; n < marks.count; ++n) {
        const i32 q = marks.query[n], key = first + __builtin_ctzll(marks.keys[n]);
        const uint64_t others = marks.keys[n] & (marks.keys[n] - 1);
        const float score = dot(queries + q * width, keys_.rows + key * width, width);
        better[num_better] = {q, key, score};
        num_better += score > thresholds_[q];
        marks.query[num_left] = q;
        marks.keys[num_left] = others;
        num_left += others != 0;
      }
      marks.count = num_left;
      for (i64 n = 0; n < num_better; ++n) {
        const auto [q, key, score] = better[n];
        leaders_[q].offer(score, key);
        thresholds_[q] = leaders_[q].threshold();
        probes_[q].raise_to(thresholds_[q]);
      }
    }
  }

  Keys keys_;
  Sketch sketch_;
  Rounder rounder_;
  std::vector<Probe> probes_;
  std::vector<Leaders> leaders_;
  float thresholds_[kTeam];
};

}  // namespace

GCL_EXPORT i64 gcl_sketch_size(i64 num_keys, i64 width) { return Sketch::size(num_keys, width); }

GCL_EXPORT i64 gcl_sketch(const float* key, i64 num_keys, i64 width, float* sketch) try {
  Sketch(sketch, num_keys, width).draw(key);
  return 0;
}
GCL_CATCH

// Query i may not get the keys `barred[barred_begin[i] : barred_end[i]]`, which
// are sorted. `barred_begin`, `mask` and the keys' sketch `drawn` may be null.
GCL_EXPORT i64 gcl_top_k(const float* query, i64 num_queries, const float* key, i64 num_keys,
                         i64 width, float* drawn, i64 k, const i32* barred,
                         const i64* barred_begin, const i64* barred_end, const bool* mask,
                         float* score, i64* index, i64 threads) try {
  const Keys keys{key, mask, num_keys, width};
  const auto start = [&](Leaders& leaders, i64 q) {
    leaders.start(barred_begin ? barred + barred_begin[q] : nullptr,
                  barred_begin ? barred + barred_end[q] : nullptr);
  };
  if (!drawn && num_queries < kFew) {  // The threads share out the keys.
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
  const Aligned memory(drawn ? 0 : Sketch::size(num_keys, width));
  Sketch sketch(drawn ? drawn : memory, num_keys, width);
  if (!drawn) sketch.draw(key);
  threads = std::clamp<i64>(ceil_div(num_queries, kTeam), 1, threads);
  PerThread<Team> teams(threads, keys, sketch, std::min(kTeam, num_queries), k);
#pragma omp parallel num_threads(threads)
  {
    Team team = teams.take();
#pragma omp for schedule(dynamic)
    for (i64 first = 0; first < num_queries; first += kTeam) {
      const i64 count = std::min(kTeam, num_queries - first);
      for (i64 q = 0; q < count; ++q) start(team[q], first + q);
      team.search(query + first * width, count);
      for (i64 q = 0; q < count; ++q) team[q].finish(score + (first + q) * k, index + (first + q) * k);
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
