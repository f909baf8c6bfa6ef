// A copy of some keys with a byte for each entry. It bounds every score from above, so only the
// few keys that could enter a list are read in full.
//
// The keys are centred, and each column is divided by the root of its spread, which the queries
// are multiplied by. Each row of either then gets a scale of its own, and is rounded. By
// Cauchy-Schwarz, a score is off by at most |query| |key's error| + |query's error| |key|.
#pragma once

#include "integers.h"
#include "matmul.h"

namespace gcl {

// Rounds one row at a time to bytes.
class Rounder {
 public:
  struct Row {
    float scale, length, error;  // The last two are in units of the first.
  };

  explicit Rounder(i64 width)
      : size_(ceil_div(width, kLanes) * kLanes),
        // Either half of a `ByteSums` then ends within 181 * 181, which is below 2^15. A wide
        // sum ends below 2^24, up to which a float is exact.
        longest_half_(kHasWideSums ? 2048 : std::max(180 - std::sqrt(size_ / 8.f), 90.f)),
        values_(size_),
        bytes_(size_) {}

  float* values() { return values_.data(); }

  i32 word(i64 w) const {
    i32 four;
    std::memcpy(&four, &bytes_[4 * w], sizeof four);
    return four;
  }

  // The values must be finite.
  Row round(float limit) {
    const float peak = std::max(largest(values(), size_), 1e-30f);
    Vec squares{}, errors{};
    for (i64 c = 0; c < size_; c += kLanes) {
      const Vec x = load(&values_[c]) * (1 / peak);
      squares += x * x;
    }
    float halves[2] = {};
    for (int i = 0; i < kLanes; ++i) halves[i / 2 % 2] += squares[i];
    const float steps = std::min(limit, longest_half_ / std::sqrt(std::max(halves[0], halves[1])));
    for (i64 c = 0; c < size_; c += kLanes) {
      typedef int8_t Bytes __attribute__((vector_size(kLanes)));
      const Vec x = load(&values_[c]) * (steps / peak);
      const IntVec whole = (IntVec)(nearest_bits(x) << 16) >> 16;
      const Vec error = x - __builtin_convertvector(whole, Vec);
      const Bytes narrow = __builtin_convertvector(whole, Bytes);
      std::memcpy(&bytes_[c], &narrow, sizeof narrow);
      errors += error * error;
    }
    return {peak / steps, steps * std::sqrt(halves[0] + halves[1]), std::sqrt(sum(errors))};
  }

 private:
  i64 size_;
  float longest_half_;
  std::vector<float> values_;
  std::vector<int8_t> bytes_;
};

// A query in the form that meets a sketch.
struct Probe {
  explicit Probe(i64 depth) : words(depth) {}

  // Keys whose bound is at most `bar` can no longer beat this score.
  void raise_to(float score) { bar = (score - floor) * steps; }

  std::vector<i32> words;
  ByteSums start;  // It takes the keys' offset out of the sums.
  float slack, bar;
  double floor, steps;  // The second is how many steps of the words make a score of 1.
};

// It views `size` floats of the caller's, which only the same build can read.
class Sketch {
 public:
  static i64 size(i64 count, i64 width) {
    return ceil_div(count, kPanel) * kPanel * (ceil_div(width, 4) + 1) + 3 * width + 2;
  }

  Sketch(float* memory, i64 count, i64 width)
      : count_(count),
        padded_(ceil_div(count, kPanel) * kPanel),
        width_(width),
        depth_(ceil_div(width, 4)),
        words_(memory),
        scale_(words_ + padded_ * depth_),
        centre_(scale_ + padded_),
        spread_(centre_ + width),
        peak_(spread_ + width),
        length_(peak_[width]),
        error_(peak_[width + 1]) {}

  i64 depth() const { return depth_; }

  void draw(const float* keys) {
    std::fill_n(words_, size(count_, width_), 0.f);
    if (!measure_columns(keys)) {
      std::fill_n(peak_, width_, std::nanf(""));  // No probe then dismisses a key.
      return;
    }
    std::vector<float> shrink(width_);
    for (i64 c = 0; c < width_; ++c) shrink[c] = spread_[c] > 0 ? 1 / spread_[c] : 0;
    Rounder rounder(width_);
    for (i64 k = 0; k < count_; ++k, keys += width_) {
      float* values = rounder.values();
      for (i64 c = 0; c < width_; ++c) values[c] = (keys[c] - centre_[c]) * shrink[c];
      const Rounder::Row row = rounder.round(kMiddle - 1);
      scale_[k] = row.scale;
      length_ = std::max(length_, row.length);
      error_ = std::max(error_, row.error);
      float* words = words_ + k / kPanel * kPanel * depth_ + k % kPanel;
      for (i64 w = 0; w < depth_; ++w) {
        const u32 word = (rounder.word(w) & kMask) ^ kOffset;  // Adds kMiddle to each byte.
        std::memcpy(words + w * kPanel, &word, sizeof word);
      }
    }
  }

  void aim(const float* query, Rounder& rounder, Probe& probe) const {
    double at_centre = 0, magnitude = 0;
    for (i64 c = 0; c < width_; ++c) {
      at_centre += double(query[c]) * centre_[c];
      magnitude += std::abs(double(query[c])) * peak_[c];
      rounder.values()[c] = query[c] * spread_[c];
    }
    const bool is_bounded = magnitude < 1e30 && largest(rounder.values(), width_) < 1e30f;
    if (!is_bounded) std::fill_n(rounder.values(), width_, 0.f);
    const Rounder::Row row = rounder.round(127);
    ByteSums offset{};
    for (i64 w = 0; w < depth_; ++w) {
      probe.words[w] = rounder.word(w);
      offset = add_bytes(offset, IntVec{} + kOffset, IntVec{} + probe.words[w]);
    }
    probe.start = -offset;
    probe.slack = 1.01f * ((row.length + row.error) * error_ + row.error * length_);
    probe.steps = 1. / row.scale;
    // A score in float32 has an error of its own.
    probe.floor = is_bounded ? at_centre + (width_ + 16) * 0x1p-23 * magnitude : std::nan("");
    probe.raise_to(-kInf);
  }

  // Sets bit j of `marks[r]` if key `first + j` of a panel may beat the score of probe r.
  template <int Rows, int Vectors = kTileVectors>
  GCL_INLINE void mark(const Probe* probes, i64 first, uint64_t* marks) const {
    std::fill_n(marks, Rows, 0);
    for (i64 j = 0; j < kPanel; j += Vectors * kLanes) {
      ByteSums sums[Rows][Vectors];
      GCL_UNROLL for (int r = 0; r < Rows; ++r) {
        GCL_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = probes[r].start;
      }
      const float* words = words_ + first * depth_ + j;
      GCL_ASSUME(depth_ > 0);
      for (i64 w = 0; w < depth_; ++w, words += kPanel) {
        IntVec keys[Vectors];
        GCL_UNROLL for (int v = 0; v < Vectors; ++v) keys[v] = (IntVec)load(words + v * kLanes);
        GCL_UNROLL for (int r = 0; r < Rows; ++r) {
          const IntVec query = IntVec{} + probes[r].words[w];
          GCL_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = add_bytes(sums[r][v], keys[v], query);
        }
      }
      GCL_UNROLL for (int r = 0; r < Rows; ++r) {
        uint64_t bits = 0;
        GCL_UNROLL for (int v = 0; v < Vectors; ++v) {
          const Vec steps = __builtin_convertvector(total(sums[r][v]), Vec) + probes[r].slack;
          const Vec bound = steps * load(scale_ + first + j + v * kLanes);
          bits |= uint64_t(bits_above(bound, splat(probes[r].bar))) << v * kLanes;
        }
        marks[r] |= bits << j;
      }
    }
  }

 private:
  static constexpr u32 kMiddle = kHasWideSums ? 128 : 64;  // The byte that stands for 0.
  static constexpr i32 kOffset = kMiddle * 0x01010101u, kMask = (2 * kMiddle - 1) * 0x01010101u;

  // Returns whether all keys are numbers of a size that can be worked with.
  bool measure_columns(const float* keys) {
    std::vector<double> sums(width_), squares(width_);
    for (const float* key = keys; key < keys + count_ * width_; key += width_) {
      for (i64 c = 0; c < width_; ++c) {
        const double x = double(key[c]) - keys[c];
        sums[c] += x;
        squares[c] += x * x;
        peak_[c] = std::max(peak_[c], std::abs(key[c]));
      }
    }
    for (i64 c = 0; c < width_ && count_; ++c) {
      const double mean = sums[c] / count_;
      if (!(peak_[c] < 1e30f && std::isfinite(mean))) return false;
      centre_[c] = keys[c] + mean;
      spread_[c] = std::pow(std::max(squares[c] / count_ - mean * mean, 0.), 0.25);
    }
    return true;
  }

  i64 count_, padded_, width_, depth_;
  float *words_, *scale_;  // The words of 64 keys lie side by side.
  float *centre_, *spread_, *peak_;
  float &length_, &error_;  // The most of any key.
};

}  // namespace gcl
