// Types shared by the transforms. The headers in this directory are compiled for both the CPU and CUDA.
//
// Each transform is a linear map on the rows of a contiguous tensor. A small struct describes it, and it has two
// kernels: the map and its transpose. Each kernel computes the gradient of the other.
#pragma once

#include <cstdint>

// Always inlined; otherwise the linker would keep one instruction set's copy for all builds.
#ifdef __CUDACC__
#define T2SFAST_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define T2SFAST_HOST_DEVICE inline __attribute__((always_inline))
#endif

namespace t2sfast {

template <class T>
struct TransformArgs {
  T* out;
  const T* in;
  int64_t row_count;
  bool transposed;
  T* workspace;  // CUDA only
  void* stream;  // CUDA only
};

T2SFAST_HOST_DEVICE int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
T2SFAST_HOST_DEVICE int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }

struct Span {
  int64_t begin, end;

  T2SFAST_HOST_DEVICE int64_t size() const { return end - begin; }
  T2SFAST_HOST_DEVICE bool contains(int64_t i) const { return begin <= i && i < end; }
  T2SFAST_HOST_DEVICE Span expand(int64_t margin) const { return {begin - margin, end + margin}; }
  T2SFAST_HOST_DEVICE Span clamp_to(int64_t extent) const { return {max64(begin, 0), min64(end, extent)}; }
};

// Partitions [0, extent) into tiles of `size` elements. The last tile may be shorter.
struct Tiles {
  int64_t extent, size;

  T2SFAST_HOST_DEVICE int64_t get_count() const { return (extent + size - 1) / size; }
  T2SFAST_HOST_DEVICE Span operator[](int64_t i) const { return {i * size, min64((i + 1) * size, extent)}; }
};

}  // namespace t2sfast
