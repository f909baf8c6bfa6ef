// Counter-based noise: a function of (seed, stream, row, column) alone.
// `backends/reference.py` defines it; every back end draws the same numbers.
#pragma once

#include <vector>

#include "simd.h"

namespace gcl {

template <class Bits>
GCL_INLINE Bits mix(Bits h) {
  h = (h ^ (h >> 16)) * 0x7feb352du;
  h = (h ^ (h >> 15)) * 0x846ca68bu;
  return h ^ (h >> 16);
}

class Noise {
 public:
  // The whole table has `before` columns, then ours, then `after` more.
  Noise(double length, i64 seed, i64 stream, i64 before, i64 width, i64 after)
      : length_(length),
        key_(mix(mix(u32(seed)) + u32(stream))),
        before_(before),
        width_(width),
        whole_(before + width + after),
        delta_(whole_ + kLanes) {}

  bool is_silent() const { return length_ == 0; }

  // out = x + length * sign(x) * delta / |delta|. `out` may be `x`.
  GCL_INLINE void add(i64 row, const float* x, float* out) {
    float* __restrict delta = delta_.data();
    const i64 width = width_, whole = whole_;
    BitVec lane;
    GCL_UNROLL for (int i = 0; i < kLanes; ++i) lane[i] = i;
    const u32 key = mix(key_ ^ mix(u32(row)));
    for (i64 c = 0; c < whole; c += kLanes) {
      const BitVec bits = mix(key + (lane + u32(c)) * 0x9e3779b9u);
      store(delta + c, __builtin_convertvector((IntVec)(bits >> 9), Vec) + 0.5f);
    }
    const float scale = length_ / std::sqrt(dot(delta, delta, whole));
    delta += before_;
    i64 c = 0;
    for (; c + kLanes <= width; c += kLanes) {
      const Vec value = load(x + c), step = load(delta + c) * scale;
      store(out + c, value + (value > 0 ? step : value < 0 ? -step : Vec{}));
    }
    for (; c < width; ++c) out[c] = x[c] + ((x[c] > 0) - (x[c] < 0)) * delta[c] * scale;
  }

 private:
  float length_;
  u32 key_;
  i64 before_, width_, whole_;
  std::vector<float> delta_;
};

}  // namespace gcl
