// Kernel launches with error checks, and grid-stride loops over 64-bit counts.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "common/transform.h"

namespace t2sfast::cuda {

constexpr int kThreadsPerBlock = 256;
constexpr int64_t kMaxBlocks = 1 << 16;
constexpr size_t kMaxSharedBytes = 48 * 1024;  // the per-block limit on every architecture without opt-in

struct LaunchConfig {
  int64_t block_count;
  int thread_count = kThreadsPerBlock;
  size_t shared_bytes = 0;
};

inline LaunchConfig create_elementwise_grid(int64_t count) { return {Tiles{count, kThreadsPerBlock}.get_count()}; }

template <class T, class Map>
void launch(void (*kernel)(TransformArgs<T>, Map), LaunchConfig config, const TransformArgs<T>& args, const Map& map) {
  if (config.block_count == 0) return;
  const auto block_count = static_cast<unsigned>(min64(config.block_count, kMaxBlocks));
  kernel<<<block_count, config.thread_count, config.shared_bytes, static_cast<cudaStream_t>(args.stream)>>>(args, map);
  if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) {
    throw std::runtime_error(std::string("a t2sfast CUDA kernel failed to launch: ") + cudaGetErrorString(error));
  }
}

// Calls body(row, i) for each row < row_count and i < extent. Consecutive threads take consecutive i.
template <class Body>
__device__ __forceinline__ void for_each_in_grid(int64_t row_count, int64_t extent, Body body) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < row_count * extent; i += stride) {
    body(i / extent, i % extent);
  }
}

template <class Body>
__device__ __forceinline__ void for_each_in_block(Span span, Body body) {
  for (int64_t i = span.begin + threadIdx.x; i < span.end; i += blockDim.x) body(i);
}

template <class T>
__device__ __forceinline__ T* get_shared_memory() {
  extern __shared__ __align__(16) unsigned char bytes[];
  return reinterpret_cast<T*>(bytes);
}

}  // namespace t2sfast::cuda

#define T2SFAST_INSTANTIATE_TRANSFORM(Map)                    \
  template void run(const TransformArgs<float>&, const Map&); \
  template void run(const TransformArgs<double>&, const Map&);
