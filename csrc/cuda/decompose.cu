// Each block runs the full cascade on one tile and its halo in shared memory.
#include "cuda/launch.cuh"
#include "cuda/transforms.h"

namespace t2sfast::cuda {
namespace {

T2SFAST_HOST_DEVICE Tiles get_tiles(const Decompose& map) { return {map.length, 1024}; }

T2SFAST_HOST_DEVICE int64_t get_buffer_size(const Decompose& map) {
  return min64(get_tiles(map).size + 2 * map.total_radius, map.length);
}

// Calls body(row, tile, current buffer, next buffer) for each tile of this block.
template <class T, class Body>
__device__ __forceinline__ void for_each_tile(const TransformArgs<T>& args, const Decompose& map, Body body) {
  const Tiles tiles = get_tiles(map);
  T* const memory = get_shared_memory<T>();
  for (int64_t i = blockIdx.x; i < args.row_count * tiles.get_count(); i += gridDim.x) {
    const Span tile = tiles[i % tiles.get_count()];
    const int64_t origin = tile.expand(map.total_radius).clamp_to(map.length).begin;
    body(i / tiles.get_count(), tile, SeriesWindow<T>{memory, origin},
         SeriesWindow<T>{memory + get_buffer_size(map), origin});
    __syncthreads();
  }
}

template <class T>
__device__ __forceinline__ void swap_buffers(SeriesWindow<T>& a, SeriesWindow<T>& b) {
  const SeriesWindow<T> previous = a;
  a = b;
  b = previous;
}

template <class T>
__global__ void decompose_forward(TransformArgs<T> args, const __grid_constant__ Decompose map) {
  for_each_tile(args, map, [&](int64_t row, Span tile, SeriesWindow<T> current, SeriesWindow<T> next) {
    int64_t halo = map.total_radius;
    for_each_in_block(tile.expand(halo).clamp_to(map.length),
                      [&](int64_t t) { current[t] = args.in[row * map.length + t]; });
    T* band = args.out + row * map.get_output_size();
    for (int level = 0; level < map.level_count; ++level, band += map.length) {
      __syncthreads();
      const MovingAverage average = map.get_average(level);
      halo -= average.radius;
      for_each_in_block(tile.expand(halo).clamp_to(map.length), [&](int64_t t) {
        const T smoothed = next[t] = average.apply(current, t);
        if (tile.contains(t)) band[t] = current[t] - smoothed;
        if (level == map.level_count - 1) band[map.length + t] = smoothed;
      });
      swap_buffers(current, next);
    }
  });
}

template <class T>
__global__ void decompose_transposed(TransformArgs<T> args, const __grid_constant__ Decompose map) {
  for_each_tile(args, map, [&](int64_t row, Span tile, SeriesWindow<T> current, SeriesWindow<T> next) {
    const T* const bands = args.in + row * map.get_output_size();
    int64_t halo = map.total_radius;
    for_each_in_block(tile.expand(halo).clamp_to(map.length),
                      [&](int64_t t) { current[t] = map.get_band_difference(bands, map.level_count, t); });
    for (int level = map.level_count - 1; level >= 0; --level) {
      __syncthreads();
      const MovingAverage average = map.get_average(level);
      halo -= average.radius;
      for_each_in_block(tile.expand(halo).clamp_to(map.length), [&](int64_t t) {
        const T sum = next[t] = average.apply_transposed(current, t) + map.get_band_difference(bands, level, t);
        if (level == 0) args.out[row * map.length + t] = sum;
      });
      swap_buffers(current, next);
    }
  });
}

}  // namespace

template <class T>
void run(const TransformArgs<T>& args, const Decompose& map) {
  const int64_t buffer_size = get_buffer_size(map), warp_count = Tiles{buffer_size, 32}.get_count();
  const LaunchConfig config{args.row_count * get_tiles(map).get_count(),
                            static_cast<int>(min64(32 * warp_count, kThreadsPerBlock)), 2 * buffer_size * sizeof(T)};
  if (config.shared_bytes > kMaxSharedBytes) {
    throw std::invalid_argument("decompose: the sum of the window sizes exceeds the shared memory limit");
  }
  launch(args.transposed ? decompose_transposed<T> : decompose_forward<T>, config, args, map);
}

T2SFAST_INSTANTIATE_TRANSFORM(Decompose)

}  // namespace t2sfast::cuda
