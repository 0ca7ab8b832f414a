// Vector helpers for both float and double.
#pragma once

#include <type_traits>

#include "common/transform.h"
#include "cpu/adaln/simd_math.h"
#include "cpu/simd.h"

namespace t2sfast::T2SFAST_ISA {

template <class T>
constexpr int kLaneCount = kVectorBytes / sizeof(T);

// The integer type with the same size, and so the same lane count, as T.
template <class T>
using Index = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

template <class T>
T2SFAST_INLINE Vector<Index<T>> get_lane_indices() {
  static constexpr Index<T> kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kIndices);
}

// Loads a vector from base + offset, with zeros in the lanes at or beyond base + size.
template <class T>
T2SFAST_INLINE Vector<T> load_bounded(const T* base, int64_t offset, int64_t size) {
  if (__builtin_expect(offset + kLaneCount<T> <= size, 1)) return load(base + offset);
  T lanes[kLaneCount<T>] = {};
  for (int64_t i = offset; i < size; ++i) lanes[i - offset] = base[i];
  return load(lanes);
}

// Stores compute_vector(i) at destination + i, for `count` elements in total. The last vector overlaps the previous
// one, so `compute_vector` must not read `destination`. It computes a full vector even if `count` is smaller.
template <class T, class ComputeVector>
T2SFAST_INLINE void write_vectorized(T* destination, int64_t count, ComputeVector compute_vector) {
  const int64_t last_offset = count - kLaneCount<T>;
  if (last_offset < 0) {
    const Vector<T> v = compute_vector(0);
    if constexpr (std::is_same_v<T, float>) return store_partial(destination, v, count);
    for (int i = 0; i < count; ++i) destination[i] = v[i];
    return;
  }
  for (int64_t i = 0; i < last_offset; i += kLaneCount<T>) store(destination + i, compute_vector(i));
  store(destination + last_offset, compute_vector(last_offset));
}

// Calls body(value), with a specialization for kCommonValue in which loops unroll and strides are constants.
template <int64_t kCommonValue, class Body>
T2SFAST_INLINE void specialize_for(int64_t value, Body body) {
  value == kCommonValue ? body(std::integral_constant<int64_t, kCommonValue>{}) : body(value);
}

// Copies `count` values to each of `line_count` lines, from the pointers that get_next_line() returns. Each source
// needs one vector of readable padding after it.
template <class T, class GetNextLine>
T2SFAST_INLINE void write_lines(T* destination, int64_t stride, int64_t line_count, int64_t count,
                                GetNextLine get_next_line) {
  const int64_t vector_count = ceil_div(count, kLaneCount<T>);
  // For short contiguous lines, a full-vector store may overrun into lines not yet written, which avoids a loop.
  if (stride == count && vector_count <= 4) {
    const T* const end = destination + line_count * count;
    for (; end - destination >= vector_count * kLaneCount<T>; destination += count, --line_count) {
      const T* const source = get_next_line();
      for (int i = 0; i < 4; ++i) {
        if (i < vector_count) store(destination + i * kLaneCount<T>, load(source + i * kLaneCount<T>));
      }
    }
  }
  for (; line_count > 0; destination += stride, --line_count) {
    write_vectorized(destination, count, [source = get_next_line()](int64_t i) { return load(source + i); });
  }
}

template <class T>
T2SFAST_INLINE void transpose(Vector<T> (&block)[kLaneCount<T>]) {
  if constexpr (std::is_same_v<T, float>) {
    transpose_lanes(block);
  } else {
    for (int i = 0; i < kLaneCount<T>; ++i) {
      for (int j = 0; j < i; ++j) {
        const T element = block[j][i];
        block[j][i] = block[i][j];
        block[i][j] = element;
      }
    }
  }
}

}  // namespace t2sfast::T2SFAST_ISA
