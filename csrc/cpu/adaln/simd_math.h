// Vector arithmetic that the compiler's vector extensions lack, and cross-lane shuffles and reductions.
#pragma once

#include <utility>

#include "cpu/simd.h"

namespace t2sfast::T2SFAST_ISA {

// max_vector and min_vector return `b` if it is NaN, as the x86 instructions do.
T2SFAST_INLINE Vec max_vector(Vec a, Vec b) {
#if defined(__AVX512F__)
  return _mm512_maskz_max_ps(-1, a, b);
#elif defined(__AVX2__)
  return _mm256_max_ps(a, b);
#else
  return a > b ? a : b;
#endif
}

T2SFAST_INLINE Vec min_vector(Vec a, Vec b) {
#if defined(__AVX512F__)
  return _mm512_maskz_min_ps(-1, a, b);
#elif defined(__AVX2__)
  return _mm256_min_ps(a, b);
#else
  return a < b ? a : b;
#endif
}

// a * b + c, with the same rounding at every call site. The compiler's own FMA contraction varies between call sites.
T2SFAST_INLINE Vec multiply_add(Vec a, Vec b, Vec c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

T2SFAST_INLINE Vec abs_vector(Vec v) { return bit_cast<Vec>(bit_cast<Bits>(v) & 0x7fffffffu); }

T2SFAST_INLINE Vec sqrt_vector(Vec v) {
  for (int i = 0; i < kLanes; ++i) v[i] = __builtin_sqrtf(v[i]);
  return v;
}

template <int (*kGetSourceLane)(int), class V, int... kLane>
T2SFAST_INLINE V shuffle_lanes(V a, V b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kGetSourceLane(kLane)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){std::integral_constant<int, kGetSourceLane(kLane)>::value...});
#endif
}

// Lane i of the result is lane kGetSourceLane(i) of the concatenation of `a` and `b`.
template <int (*kGetSourceLane)(int), class V>
T2SFAST_INLINE V shuffle_lanes(V a, V b) {
  return shuffle_lanes<kGetSourceLane>(a, b, std::make_integer_sequence<int, sizeof a / sizeof a[0]>{});
}

// Interleaves runs of kRunLength lanes of `a` and `b`, taken from half kHalf of each group of kGroupSize lanes.
template <int kRunLength, int kGroupSize, int kHalf>
constexpr int get_zip_source_lane(int lane) {
  const int run = lane % kGroupSize / kRunLength;
  return run % 2 * kLanes + lane / kGroupSize * kGroupSize + kHalf * kGroupSize / 2 + run / 2 * kRunLength +
         lane % kRunLength;
}

template <int kRunLength, int kGroupSize, class V>
T2SFAST_INLINE void zip(V& a, V& b) {
  const V low = shuffle_lanes<get_zip_source_lane<kRunLength, kGroupSize, 0>>(a, b);
  b = shuffle_lanes<get_zip_source_lane<kRunLength, kGroupSize, 1>>(a, b);
  a = low;
}

template <int kDistance, int kRunLength, int kGroupSize, class V>
T2SFAST_INLINE void zip_rows(V (&rows)[kLanes]) {
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    if (!(i & kDistance)) zip<kRunLength, kGroupSize>(rows[i], rows[i | kDistance]);
  }
}

// Transposes each 4 x 4 block first, because shuffles within 128 bits are cheapest, and then permutes the blocks.
template <class V>
T2SFAST_INLINE void transpose_lanes(V (&rows)[kLanes]) {
  zip_rows<2, 1, 4>(rows);
  zip_rows<1, 1, 4>(rows);
  if constexpr (kLanes >= 8) zip_rows<4, 4, 8>(rows);
  if constexpr (kLanes >= 16) zip_rows<8, 8, 16>(rows);
}

template <int kDistance>
constexpr int get_swap_source_lane(int lane) {
  return lane ^ kDistance;
}

template <int kDistance>
T2SFAST_INLINE Vec swap_lanes(Vec v) {
  return shuffle_lanes<get_swap_source_lane<kDistance>>(v, v);
}

// Returns in each lane the sum of the lanes whose distance from it is a multiple of kLaneStride.
template <int kLaneStride = 1>
T2SFAST_INLINE Vec sum_lanes(Vec v) {
  if constexpr (kLaneStride < kLanes) {
    v = sum_lanes<2 * kLaneStride>(v);
    v += swap_lanes<kLaneStride>(v);
  }
  return v;
}

template <int kLaneStride = 1>
T2SFAST_INLINE Vec reduce_max(Vec v) {
  if constexpr (kLaneStride < kLanes) {
    v = reduce_max<2 * kLaneStride>(v);
    v = max_vector(v, swap_lanes<kLaneStride>(v));
  }
  return v;
}

}  // namespace t2sfast::T2SFAST_ISA
