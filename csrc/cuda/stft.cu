// Each thread transforms one frame in shared memory. Frames are the spectrum's last axis, so accesses are coalesced.
#include "common/fft.h"
#include "cuda/launch.cuh"
#include "cuda/transforms.h"

namespace t2sfast::cuda {
namespace {

// One thread's samples. `pitch` is odd, which avoids bank conflicts both across threads and across samples.
template <class T>
struct FrameView {
  T* first;
  int pitch;

  T2SFAST_HOST_DEVICE T& operator[](int j) const { return first[j * pitch]; }
};

// Shared memory holds the twiddle table, followed by the frames.
template <class T>
__device__ RealFft<T, T> create_fft_plan(const Stft& map) {
  Twiddle<T>* const twiddles = get_shared_memory<Twiddle<T>>();
  const int n = static_cast<int>(map.n_fft);
  for (int j = threadIdx.x; j < n; j += blockDim.x) twiddles[j] = compute_twiddle<T>(j, n);
  __syncthreads();
  return {twiddles, n, map.inverse};
}

template <class T>
__device__ FrameView<T> get_frame_view(const Stft& map, int thread) {
  return {reinterpret_cast<T*>(get_shared_memory<Twiddle<T>>() + map.n_fft) + thread, static_cast<int>(blockDim.x | 1)};
}

template <class T>
LaunchConfig create_frame_grid(const TransformArgs<T>& args, const Stft& map) {
  const auto get_shared_bytes = [&](int thread_count) {
    return map.n_fft * (sizeof(Twiddle<T>) + (thread_count | 1) * sizeof(T));
  };
  int thread_count = 64;
  while (thread_count > 1 && get_shared_bytes(thread_count) > kMaxSharedBytes) thread_count /= 2;
  return {Tiles{args.row_count * map.frame_count, thread_count}.get_count(), thread_count,
          get_shared_bytes(thread_count)};
}

// Sums get_value(frame, j) over the frames that contain `position`, where j is its index in the frame.
template <class T, class GetValue>
__device__ __forceinline__ T sum_over_frames(const Stft& map, int64_t position, GetValue get_value) {
  const Span frames = map.get_covering_frames(position);
  T sum = 0;
  for (int64_t frame = frames.begin; frame < frames.end; ++frame) {
    sum += get_value(frame, position - map.get_frame_start(frame));
  }
  return sum;
}

template <class T>
__device__ T compute_envelope(const Stft& map, const Twiddle<T>* twiddles, int64_t t) {
  return sum_over_frames<T>(map, t, [&](int64_t, int64_t j) { return twiddles[j].window * twiddles[j].window; });
}

template <class T>
__global__ void analyze_frames(TransformArgs<T> args, Stft map) {
  const RealFft<T, T> fft = create_fft_plan<T>(map);
  const FrameView<T> z = get_frame_view<T>(map, threadIdx.x);
  for_each_in_grid(args.row_count, map.frame_count, [&](int64_t row, int64_t frame) {
    const T* const x = args.in + row * map.length;
    const int64_t start = map.get_frame_start(frame);
    if (map.inverse) {
      for (int j = 0; j < fft.n; ++j) {
        const int64_t t = start + j;
        z[j] = Span{0, map.length}.contains(t) ? x[t] / compute_envelope(map, fft.twiddles, t) * fft.twiddles[j].window
                                               : T(0);
      }
    } else {
#pragma unroll 4
      for (int j = 0; j < fft.n; ++j) z[j] = __ldg(x + map.reflect_position(start + j)) * fft.twiddles[j].window;
    }
    T* const column = args.out + row * map.get_coefficient_count() + frame;
    fft.run_forward(z, [&](int k, Complex<T> bin) {
      column[k * map.frame_count] = bin.re;
      column[(map.get_bin_count() + k) * map.frame_count] = bin.im;
    });
  });
}

// Writes the windowed frames to the workspace, with shape (row_count, frame_count, n_fft).
template <class T>
__global__ void synthesize_frames(TransformArgs<T> args, Stft map) {
  const RealFft<T, T> fft = create_fft_plan<T>(map);
  const Tiles tiles{args.row_count * map.frame_count, blockDim.x};
  for (int64_t tile = blockIdx.x; tile < tiles.get_count(); tile += gridDim.x) {
    const Span frames = tiles[tile];
    for_each_in_block(frames, [&](int64_t i) {
      const T* const column = args.in + i / map.frame_count * map.get_coefficient_count() + i % map.frame_count;
      fft.run_transposed(get_frame_view<T>(map, threadIdx.x), [&](int k) {
        return Complex<T>{__ldg(column + k * map.frame_count),
                          __ldg(column + (map.get_bin_count() + k) * map.frame_count)};
      });
    });
    __syncthreads();
    T* const out = args.workspace + frames.begin * fft.n;
    const int count = static_cast<int>(frames.size()) * fft.n, log2_n = __ffs(fft.n) - 1;
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const int j = i & (fft.n - 1);
      out[i] = get_frame_view<T>(map, i >> log2_n)[j] * fft.twiddles[j].window;
    }
    __syncthreads();
  }
}

// Each point gathers from its frames. There are no atomics, so the result is deterministic.
template <class T>
__global__ void overlap_add(TransformArgs<T> args, Stft map) {
  const Twiddle<T>* const twiddles = create_fft_plan<T>(map).twiddles;
  for_each_in_grid(args.row_count, map.length, [&](int64_t row, int64_t t) {
    const T* const frames = args.workspace + row * map.frame_count * map.n_fft;
    const auto load_padded = [&](int64_t position) {
      return sum_over_frames<T>(map, position, [&](int64_t frame, int64_t j) { return frames[frame * map.n_fft + j]; });
    };
    const T sum = load_padded(t);
    args.out[row * map.length + t] =
        map.inverse ? sum / compute_envelope(map, twiddles, t) : sum + map.sum_reflections<T>(t, load_padded);
  });
}

}  // namespace

template <class T>
void run(const TransformArgs<T>& args, const Stft& map) {
  static_assert(kMaxFftSize * (sizeof(Twiddle<T>) + sizeof(T)) <= kMaxSharedBytes);
  if (!args.transposed) return launch(analyze_frames<T>, create_frame_grid(args, map), args, map);
  launch(synthesize_frames<T>, create_frame_grid(args, map), args, map);
  // Four points per thread, to amortize the twiddle table.
  const int64_t block_count = Tiles{args.row_count * map.length, 4 * kThreadsPerBlock}.get_count();
  launch(overlap_add<T>, LaunchConfig{block_count, kThreadsPerBlock, map.n_fft * sizeof(Twiddle<T>)}, args, map);
}

T2SFAST_INSTANTIATE_TRANSFORM(Stft)

}  // namespace t2sfast::cuda
