// Vectors of GCL_LANES floats. Every instruction set runs the same source of the
// kernels, and any width runs on any CPU.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

#ifndef GCL_LANES
#define GCL_LANES 4
#endif

#define GCL_EXPORT extern "C" __attribute__((visibility("default")))
#define GCL_INLINE inline __attribute__((always_inline))
#define GCL_UNROLL _Pragma("GCC unroll 16")

namespace gcl {

using i32 = int32_t;
using i64 = int64_t;
using u32 = uint32_t;

constexpr int kLanes = GCL_LANES;
constexpr float kInf = std::numeric_limits<float>::infinity();

typedef float Vec __attribute__((vector_size(4 * kLanes)));
typedef i32 IntVec __attribute__((vector_size(4 * kLanes)));
typedef u32 BitVec __attribute__((vector_size(4 * kLanes)));
typedef float LooseVec __attribute__((vector_size(4 * kLanes), aligned(2), may_alias));

GCL_INLINE Vec load(const float* from) {
  return *reinterpret_cast<const LooseVec*>(from);
}

GCL_INLINE void store(float* to, Vec value) {
  *reinterpret_cast<LooseVec*>(to) = value;
}

// A bfloat16 is the upper half of a float.
using Half = uint16_t;

GCL_INLINE float widen(float value) { return value; }

GCL_INLINE float widen(Half value) {
  const u32 bits = u32(value) << 16;
  float wide;
  std::memcpy(&wide, &bits, sizeof wide);
  return wide;
}

// To the nearest, and a tie to the even one. NaN stays NaN.
GCL_INLINE Half narrow(float value) {
  u32 bits;
  std::memcpy(&bits, &value, sizeof bits);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <class Stored>
GCL_INLINE Stored stored(float value) {
  if constexpr (sizeof(Stored) == sizeof(Half)) return narrow(value);
  return value;
}

GCL_INLINE Vec splat(float value) { return value - Vec{}; }

GCL_INLINE Vec vmax(Vec a, Vec b) { return a > b ? a : b; }

// Joins the two halves of a vector until one lane is left. All of it stays in registers.
template <class Wide, class Join>
GCL_INLINE float reduced(Wide value, Join join) {
  if constexpr (sizeof value == 2 * sizeof(float)) {
    return join(value[0], value[1]);
  } else {
    typedef float Narrow __attribute__((vector_size(sizeof value / 2)));
    Narrow halves[2];
    std::memcpy(halves, &value, sizeof value);
    return reduced(join(halves[0], halves[1]), join);
  }
}

GCL_INLINE float sum(Vec value) {
  return reduced(value, [](auto a, auto b) { return a + b; });
}

// exp(x) for x <= 0, as 2^n * exp(r) with |r| <= ln(2) / 2. Results below
// exp(-50) become zero: they vanish in a softmax, and their products would be
// subnormal numbers, which are slow. NaN stays NaN. The rough form is within 2^-13.
template <bool IsRough = false>
GCL_INLINE Vec vexp(Vec x) {
  constexpr float kRound = 12582912.f + 127.f;  // Leaves n + 127 in the low bits.
  const Vec rounded = x * 1.44269504f + kRound;
  const Vec r = x - (rounded - kRound) * 0.69314718f;
  Vec series;
  if constexpr (IsRough) {
    series = ((r * 0.16517976f + 0.50413038f) * r + 1.00019584f) * r + 1.f;
  } else {
    series = r * (1.f / 720) + 1.f / 120;
    series = series * r + 1.f / 24;
    series = series * r + 1.f / 6;
    series = series * r + 0.5f;
    series = series * r + 1.f;
    series = series * r + 1.f;
  }
  return x < -50.f ? Vec{} : series * (Vec)((BitVec)rounded << 23);
}

GCL_INLINE float dot(const float* a, const float* b, i64 width) {
  Vec even{}, odd{};
  i64 c = 0;
  for (; c + 2 * kLanes <= width; c += 2 * kLanes) {
    even += load(a + c) * load(b + c);
    odd += load(a + c + kLanes) * load(b + c + kLanes);
  }
  float total = sum(even + odd);
  for (; c < width; ++c) total += a[c] * b[c];
  return total;
}

GCL_INLINE float dot(const float* a, const float* b, const float* factor, i64 width) {
  Vec part{};
  i64 c = 0;
  for (; c + kLanes <= width; c += kLanes) part += load(a + c) * load(b + c) * load(factor + c);
  float total = sum(part);
  for (; c < width; ++c) total += a[c] * b[c] * factor[c];
  return total;
}

// The largest magnitude. It passes over a NaN.
GCL_INLINE float largest(const float* x, i64 count) {
  Vec peaks{};
  i64 c = 0;
  for (; c + kLanes <= count; c += kLanes) peaks = vmax((Vec)((BitVec)load(x + c) & 0x7fffffff), peaks);
  float peak = reduced(peaks, [](auto a, auto b) { return a > b ? a : b; });
  for (i64 n = 0; n < count % kLanes; ++n) peak = std::max(peak, std::abs(x[c + n]));
  return peak;
}

template <int Stride = 64, class Stored>
GCL_INLINE void prefetch(const Stored* from, i64 count) {
  for (i64 c = 0; c < count; c += Stride / sizeof(Stored)) __builtin_prefetch(from + c);
}

constexpr i64 ceil_div(i64 a, i64 b) { return (a + b - 1) / b; }

// Tells the compiler that a loop will run, so that its sums need no second home.
#define GCL_ASSUME(condition) \
  if (!(condition)) __builtin_unreachable()

// An exception that left a parallel region or a kernel would end the process. So a kernel
// allocates only outside its regions, and returns this status instead.
constexpr i64 kNoMemory = -1;
#define GCL_CATCH \
  catch (...) { return kNoMemory; }

// A copy of some scratch space for each thread of a region to take.
template <class Scratch>
class PerThread {
 public:
  template <class... Args>
  PerThread(i64 threads, Args... args) {
    copies_.reserve(threads);
    for (i64 t = 0; t < threads; ++t) copies_.emplace_back(args...);
  }

  Scratch take() { return std::move(copies_[taken_++]); }

 private:
  std::vector<Scratch> copies_;
  std::atomic<int> taken_{0};
};

}  // namespace gcl
