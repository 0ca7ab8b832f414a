// One thread per output. The transposes also gather instead of using atomics, so gradients are deterministic.
#include "cuda/launch.cuh"
#include "cuda/transforms.h"

namespace t2sfast::cuda {
namespace {

template <class T>
__device__ T compute_output(const Resample& map, bool transposed, const T* in, int64_t stride, int64_t i) {
  if (map.source_length == map.target_length) return in[i * stride];
  if (map.source_length == 0 || map.target_length == 0) return 0;
  if (!transposed) return map.sample(in, stride, map.get_tap(i));
  return map.apply_transposed<T>([=](int64_t j) { return in[j * stride]; }, i, map.get_dependent_targets(i));
}

template <class T>
__global__ void resample_rows(TransformArgs<T> args, Resample map) {
  const int64_t input_length = args.transposed ? map.target_length : map.source_length;
  const int64_t output_length = args.transposed ? map.source_length : map.target_length;
  for_each_in_grid(args.row_count, output_length, [&](int64_t row, int64_t i) {
    args.out[row * output_length + i] = compute_output(map, args.transposed, args.in + row * input_length, 1, i);
  });
}

// Reads the cu_seqlens on the device, not on the host, so that a replayed CUDA graph uses their current values.
template <class T>
__global__ void resample_packed(TransformArgs<T> args, PackedResample packed) {
  const int64_t* const input_offsets = args.transposed ? packed.target_cu_seqlens : packed.source_cu_seqlens;
  const int64_t* const output_offsets = args.transposed ? packed.source_cu_seqlens : packed.target_cu_seqlens;
  const int64_t channel_count = packed.channel_count;
  for_each_in_grid(args.transposed ? packed.source_total_length : packed.target_total_length, channel_count,
                   [&](int64_t row, int64_t c) {
                     const int64_t i = packed.find_sequence(output_offsets, row);
                     const T* const in = args.in + input_offsets[i] * channel_count + c;
                     args.out[row * channel_count + c] =
                         compute_output(packed[i], args.transposed, in, channel_count, row - output_offsets[i]);
                   });
}

}  // namespace

template <class T>
void run(const TransformArgs<T>& args, const Resample& map) {
  launch(resample_rows<T>,
         create_elementwise_grid(args.row_count * (args.transposed ? map.source_length : map.target_length)), args,
         map);
}

template <class T>
void run(const TransformArgs<T>& args, const PackedResample& packed) {
  const int64_t row_count = args.transposed ? packed.source_total_length : packed.target_total_length;
  launch(resample_packed<T>, create_elementwise_grid(row_count * packed.channel_count), args, packed);
}

T2SFAST_INSTANTIATE_TRANSFORM(Resample)
T2SFAST_INSTANTIATE_TRANSFORM(PackedResample)

}  // namespace t2sfast::cuda
