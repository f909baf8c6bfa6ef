// The three dense products of a softmax over one group, in floats or in 16-bit integers.
//
// The group's keys are set once, and its queries then pass them a panel at a time. All rows are
// padded with zeros to `width`, and so is a panel to `kPanel` rows.
#pragma once

#include "matmul.h"

namespace gcl {

// What a panel of queries adds to the gradients.
struct Slopes {
  float* exps;          // By key and then query. They may be overwritten.
  const float* factor;  // For each query, it turns those into the gradient of the logits.
  i64 num_queries;
  float *query_grad, *key_grad;
  bool has_key_grad;  // Whether an earlier panel has written to it.
};

class FloatProducts {
 public:
  static constexpr i64 kUnit = kLanes;

  FloatProducts(i64, i64 width) : width_(width), panel_(kPanel * width) {}

  void set_keys(const float* keys, i64 count) { keys_ = keys, num_keys_ = count; }

  void logits(const float* queries, float* out) {
    queries_ = queries;
    transpose_panel(queries, kPanel, width_, panel_);
    score_panel(keys_, num_keys_, width_, panel_, out);
  }

  void gradients(const Slopes& s) const {
    for (i64 begin = 0; begin < num_keys_; begin += kBlock) {
      const i64 size = std::min(kBlock, num_keys_ - begin);
      float *slope = s.exps + begin * kPanel, *key_grad = s.key_grad + begin * width_;
      const float* keys = keys_ + begin * width_;
      for (float* row = slope; row < slope + size * kPanel; row += kPanel) {
        GCL_UNROLL for (int q = 0; q < kPanel; q += kLanes) {
          const Vec value = load(row + q) * load(s.factor + q);
          store(row + q, (value < 1e-30f) & (value > -1e-30f) ? Vec{} : value);
        }
      }
      multiply({slope, kPanel, 1, queries_, key_grad, size, s.num_queries, width_, s.has_key_grad,
                {key_grad + 12 * width_, keys}});
      multiply({slope, 1, kPanel, keys, s.query_grad, s.num_queries, size, width_, begin > 0,
                {s.query_grad + 12 * width_, slope + kBlock * kPanel}});
    }
  }

 private:
  static constexpr i64 kBlock = 48;  // Keys whose gradients are taken together.

  i64 width_, num_keys_ = 0;
  const float *keys_ = nullptr, *queries_ = nullptr;
  Aligned panel_;
};

// Each row gets a scale of its own, and is rounded. For the logits, its length becomes 2^15. For a
// gradient, its entries get 11 bits and the slopes 16, so that 64 of their products fit 32 bits.
// That is more than the 8 bits of a bfloat16. A scale that is no number spreads to the results.
class PairProducts {
 public:
  static constexpr i64 kUnit = 2 * kLanes;

  PairProducts(i64 most_keys, i64 width)
      : width_(width),
        keys_(most_keys * width / 2),
        key_pairs_((most_keys + 1) * width / 2),
        key_length_(most_keys),
        key_peak_(most_keys + 1),
        logit_scale_(most_keys),
        row_(width / 2),
        panel_(kPanel * width / 2),
        query_pairs_(kPanel * width / 2),
        by_key_(kBlock * kPanel / 2),
        by_query_(kBlock * kPanel / 2) {}

  void set_keys(const float* keys, i64 count) {
    num_keys_ = count;
    for (i64 k = 0; k < count; ++k) {
      const float* key = keys + k * width_;
      key_length_[k] = length(key);
      pair_columns(key, kMost / key_length_[k], keys_ + k * width_ / 2);
    }
    for (i64 k = 0; k < count; k += 2) {
      const float* key = keys + k * width_;
      pair_rows(key, k + 1 < count ? key + width_ : key, key_peak_[k], key_peak_[k + 1],
                key_pairs_ + k * width_ / 2);
    }
    top_peak_ = largest(key_peak_, count);
  }

  void logits(const float* queries, float* out) {
    float longest = 0;
    for (i64 q = 0; q < kPanel; ++q) {
      const float own = length(queries + q * width_);
      longest = own > longest || own != own ? own : longest;
    }
    for (i64 q = 0; q < kPanel; ++q) {
      pair_columns(queries + q * width_, kMost / longest, row_);
      for (i64 w = 0; w < width_ / 2; ++w) std::memcpy(panel_ + w * kPanel + q, row_ + w, 4);
    }
    for (i64 k = 0; k < num_keys_; ++k) logit_scale_[k] = key_length_[k] / kMost * (longest / kMost);
    multiply<Pairs>({keys_, width_ / 2, 1, panel_, out, num_keys_, width_ / 2, kPanel, false,
                     {out + 12 * kPanel, out + 12 * kPanel}, logit_scale_});
    queries_ = queries;
  }

  void gradients(const Slopes& s) {
    constexpr i64 kHalf = kPanel / 2;  // Query q shares its words with query q + kHalf.
    float for_keys[kPanel], query_scale[kPanel], key_scale[kBlock];
    for (i64 q = 0; q < kHalf; ++q) {
      pair_rows(queries_ + q * width_, queries_ + (q + kHalf) * width_, for_keys[q],
                for_keys[q + kHalf], query_pairs_ + q * width_);
    }
    for (i64 q = 0; q < kPanel; ++q) {
      for_keys[q] *= s.factor[q];
      query_scale[q] = s.factor[q] * top_peak_ / (kMost * kMostEntry);
    }
    // Near 1, these make no subnormal numbers with the exponentials.
    const float unit = std::max(largest(for_keys, kPanel), kTiny);
    for (float& x : for_keys) x /= unit;

    for (i64 begin = 0; begin < num_keys_; begin += kBlock) {
      const i64 size = std::min(kBlock, num_keys_ - begin);
      const float *exps = s.exps + begin * kPanel, *key_pairs = key_pairs_ + begin * width_ / 2;
      float* key_grad = s.key_grad + begin * width_;
      for (i64 k = 0; k < size; ++k) {
        key_scale[k] = pair_queries(exps + k * kPanel, for_keys, by_key_ + k * kHalf);
        key_scale[k] *= unit / (kMost * kMostEntry);
      }
      for (i64 k = 0; k < size; k += 2) {
        const bool has_next = k + 1 < size;
        const float *peak = key_peak_ + begin + k, *row = exps + k * kPanel, most = kMost / top_peak_;
        pair(row, most * peak[0], row + has_next * kPanel, has_next * most * peak[1], kPanel,
             by_query_ + k * kHalf);
      }
      multiply<Pairs>({by_key_, kHalf, 1, query_pairs_, key_grad, size, kHalf, width_,
                       s.has_key_grad, {key_grad + 12 * width_, key_pairs}, key_scale});
      multiply<Pairs>({by_query_, 1, kPanel, key_pairs, s.query_grad, s.num_queries,
                       ceil_div(size, 2), width_, begin > 0,
                       {s.query_grad + 12 * width_, exps + kBlock * kPanel}, query_scale});
    }
  }

 private:
  static constexpr i64 kBlock = 64;
  static constexpr float kMost = 32760, kMostEntry = 1023, kTiny = 1e-30f;

  float length(const float* row) const { return std::sqrt(dot(row, row, width_)) + 1e-18f; }

  static void pair(const float* low, float low_scale, const float* high, float high_scale,
                   i64 count, float* words) {
    for (i64 c = 0; c < count; c += kLanes) {
      store(words + c, (Vec)paired(load(low + c) * low_scale, load(high + c) * high_scale));
    }
  }

  void pair_columns(const float* row, float scale, float* words) const {
    pair(row, scale, row + width_ / 2, scale, width_ / 2, words);
  }

  void pair_rows(const float* low, const float* high, float& low_peak, float& high_peak,
                 float* words) const {
    low_peak = std::max(largest(low, width_), kTiny);
    high_peak = std::max(largest(high, width_), kTiny);
    pair(low, kMostEntry / low_peak, high, kMostEntry / high_peak, width_, words);
  }

  // Rounds one key's slopes, and returns the largest.
  static float pair_queries(const float* exps, const float* factor, float* words) {
    float slopes[kPanel];
    GCL_UNROLL for (int q = 0; q < kPanel; q += kLanes) store(slopes + q, load(exps + q) * load(factor + q));
    const float peak = std::max(largest(slopes, kPanel), kTiny);
    pair(slopes, kMost / peak, slopes + kPanel / 2, kMost / peak, kPanel / 2, words);
    return peak;
  }

  i64 width_, num_keys_ = 0;
  float top_peak_ = 0;
  const float* queries_ = nullptr;
  Aligned keys_, key_pairs_, key_length_, key_peak_, logit_scale_;
  Aligned row_, panel_, query_pairs_, by_key_, by_query_;
};

}  // namespace gcl
