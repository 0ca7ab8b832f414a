// One thread per column or step, so that accesses to the image, which is the larger tensor, are coalesced.
#include "cuda/launch.cuh"
#include "cuda/transforms.h"

namespace t2sfast::cuda {
namespace {

template <class T>
__global__ void delay_forward(TransformArgs<T> args, Delay map) {
  for_each_in_grid(args.row_count, map.column_count, [&](int64_t row, int64_t column) {
    const T* const x = args.in + row * map.length;
    T* const image = args.out + row * map.get_pixel_count();
#pragma unroll 4
    for (int64_t d = 0; d < map.dimension; ++d) {
      const int64_t t = map.get_point_index(d, column);
      T value = t < map.length ? __ldg(x + t) : T(0);
      if (map.average) value /= T(map.get_point_columns(t).size());
      image[d * map.column_count + column] = value;
    }
  });
}

template <class T>
__global__ void delay_transposed(TransformArgs<T> args, Delay map) {
  for_each_in_grid(args.row_count, map.get_step_count(), [&](int64_t row, int64_t step) {
    const T* const image = args.in + row * map.get_pixel_count();
    for (int64_t phase = 0; phase < map.delay && map.get_point_index(phase, step) < map.length; ++phase) {
      const int64_t depth = map.get_depth(phase);
      const Span columns = map.get_step_columns(step, depth);
      T sum = 0;
      // All threads iterate over the same lines, including those without a copy there, to keep the loads coalesced.
#pragma unroll 4
      for (int64_t column = step; column >= step - depth; --column) {
        if (columns.contains(column)) sum += image[map.get_pixel_index(step, phase, column)];
      }
      args.out[row * map.length + map.get_point_index(phase, step)] = map.average ? sum / T(columns.size()) : sum;
    }
  });
}

}  // namespace

template <class T>
void run(const TransformArgs<T>& args, const Delay& map) {
  if (args.transposed) {
    return launch(delay_transposed<T>, create_elementwise_grid(args.row_count * map.get_step_count()), args, map);
  }
  launch(delay_forward<T>, create_elementwise_grid(args.row_count * map.column_count), args, map);
}

T2SFAST_INSTANTIATE_TRANSFORM(Delay)

}  // namespace t2sfast::cuda
