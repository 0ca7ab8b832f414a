// Vectors of the instruction set's full width. The compiler's vector extensions provide the operators.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define T2SFAST_INLINE inline __attribute__((always_inline))

namespace t2sfast::T2SFAST_ISA {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T>
struct VectorType {
  typedef T type __attribute__((vector_size(kVectorBytes)));
};
template <class T>
using Vector = typename VectorType<T>::type;

using Vec = Vector<float>;
using Bits = Vector<uint32_t>;
constexpr int kLanes = kVectorBytes / sizeof(float);

template <class To, class From>
T2SFAST_INLINE To bit_cast(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  std::memcpy(&result, &value, sizeof result);
  return result;
}

template <class T>
T2SFAST_INLINE Vector<T> splat(T value) {
  return value - Vector<T>{};  // unlike adding zero, this preserves -0, so the compiler removes it
}

template <class T>
T2SFAST_INLINE Vector<T> load(const T* source) {
  Vector<T> v;
  std::memcpy(&v, source, sizeof v);
  return v;
}

template <class T>
T2SFAST_INLINE void store(T* destination, Vector<T> v) {
  std::memcpy(destination, &v, sizeof v);
}

// Returns all bits set in the lanes below `count`, and zero in the others.
T2SFAST_INLINE Vector<int32_t> create_lane_mask(int count) {
  static constexpr int32_t kLaneIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kLaneIndices) < count;
}

// Reads min(count, kLanes) floats, and zeroes the other lanes.
T2SFAST_INLINE Vec load_partial(const float* source, int64_t count) {
  if (count >= kLanes) return load(source);
  if (count <= 0) return Vec{};
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps((1u << count) - 1, source);
#elif defined(__AVX2__)
  return _mm256_maskload_ps(source, bit_cast<__m256i>(create_lane_mask(count)));
#else
  return Vec{source[0], count > 1 ? source[1] : 0, count > 2 ? source[2] : 0, 0};
#endif
}

// Writes min(count, kLanes) floats.
T2SFAST_INLINE void store_partial(float* destination, Vec v, int64_t count) {
  if (count >= kLanes) return store(destination, v);
#ifdef __AVX512F__
  if (count > 0) _mm512_mask_storeu_ps(destination, (1u << count) - 1, v);
#else
  // AVX2's masked store is microcoded on AMD processors.
  if (count <= 0) return;
  const float* source = reinterpret_cast<const float*>(&v);
#pragma GCC unroll 4
  for (int piece_size = kLanes / 2; piece_size > 0; piece_size /= 2) {
    if (count & piece_size) {
      std::memcpy(destination, source, piece_size * sizeof(float)), destination += piece_size, source += piece_size;
    }
  }
#endif
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

}  // namespace t2sfast::T2SFAST_ISA
