// Dot products of narrow integers, of which a CPU takes two or four for the price of a float's.
// This is the only file that names instructions. Each function also has a portable form, which
// defines it. The sums are in assembly, since with intrinsics GCC regroups them and spills them.
#pragma once

#include "simd.h"

#if GCL_LANES == 16 && defined(__AVX512VNNI__)
#define GCL_VNNI
#include <immintrin.h>
#elif GCL_LANES == 8 && defined(__AVX2__)
#define GCL_AVX2
#include <immintrin.h>
#endif

namespace gcl {

typedef uint16_t ShortVec __attribute__((vector_size(4 * kLanes)));
typedef int16_t SignedShortVec __attribute__((vector_size(4 * kLanes)));

// The portable form of `add_pairs` is slower than floats.
constexpr bool kHasPairs = kLanes > 4;

// Each lane of `a` and `b` holds two int16. Adds both of their products to the lane's sum.
GCL_INLINE IntVec add_pairs(IntVec sums, IntVec a, IntVec b) {
#if defined(GCL_VNNI)
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
#elif defined(GCL_AVX2)
  IntVec products;
  asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(a), "x"(b));
  return sums;
#else
  return sums + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}

// Each lane of `a` holds four bytes from 0 to 255, and each of `b` four from -127 to 127.
// `add_bytes` adds their four products to the lane's sum, which `total` reads. Without wide sums,
// the bytes of `a` end at 127, and the first two and the last two products have a sum of 16 bits
// each. Those may overflow, but must end in range.
#if defined(GCL_VNNI)
constexpr bool kHasWideSums = true;
using ByteSums = IntVec;

GCL_INLINE ByteSums add_bytes(ByteSums sums, IntVec a, IntVec b) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

GCL_INLINE IntVec total(ByteSums sums) { return sums; }
#else
constexpr bool kHasWideSums = false;
using ByteSums = ShortVec;

GCL_INLINE ByteSums add_bytes(ByteSums sums, IntVec a, IntVec b) {
#ifdef GCL_AVX2
  ShortVec products;
  asm("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(a), "x"(b));
  return sums;
#else
  const SignedShortVec low = (SignedShortVec)((ShortVec)b << 8) >> 8, high = (SignedShortVec)b >> 8;
  return sums + ((ShortVec)a & 255) * (ShortVec)low + ((ShortVec)a >> 8) * (ShortVec)high;
#endif
}

GCL_INLINE IntVec total(ByteSums sums) {
#ifdef GCL_AVX2
  return (IntVec)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
#else
  return ((IntVec)sums << 16 >> 16) + ((IntVec)sums >> 16);
#endif
}
#endif

// Bit i says that a[i] <= b[i] does not hold, which is also so for a NaN.
GCL_INLINE u32 bits_above(Vec a, Vec b) {
#if defined(GCL_VNNI)
  return _mm512_cmp_ps_mask(a, b, _CMP_NLE_UQ);
#elif defined(GCL_AVX2)
  return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_NLE_UQ));
#else
  u32 bits = 0;
  GCL_UNROLL for (int i = 0; i < kLanes; ++i) bits |= u32(!(a[i] <= b[i])) << i;
  return bits;
#endif
}

// The low bits of the result are those of the nearest integer, for values below 2^22.
GCL_INLINE BitVec nearest_bits(Vec x) { return (BitVec)(x + 12582912.f); }

// Rounds two floats to int16, and makes a lane of them.
GCL_INLINE IntVec paired(Vec low, Vec high) {
  return (IntVec)((nearest_bits(low) & 0xffff) | nearest_bits(high) << 16);
}

}  // namespace gcl
