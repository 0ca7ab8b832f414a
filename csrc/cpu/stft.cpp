// One frame per vector lane: the FFT needs no shuffles, and each bin is contiguous along the spectrum's last axis.
#include "common/stft.h"

#include <algorithm>

#include "common/fft.h"
#include "cpu/transforms.h"
#include "cpu/transforms/tiles.h"
#include "cpu/transforms/vectors.h"
#include "runtime/scratch.h"

namespace t2sfast::T2SFAST_ISA {
namespace {

constexpr int kCommonFftSize = 64;

template <class T>
struct TwiddleTables {
  Twiddle<T> twiddles[2 * kMaxFftSize];  // the table for size n starts at index n

  TwiddleTables() {
    for (int n = 4; n <= kMaxFftSize; n *= 2) {
      for (int j = 0; j < n; ++j) twiddles[n + j] = compute_twiddle<T>(j, n);
    }
  }
};

template <class T>
using Fft = RealFft<T, Vector<T>>;

template <class T>
Fft<T> create_fft_plan(const Stft& map) {
  static const TwiddleTables<T> tables;
  return {tables.twiddles + map.n_fft, static_cast<int>(map.n_fft), map.inverse};
}

int64_t get_frames_per_tile(const Stft& map) { return max64(16384 / map.n_fft, 64); }

Span get_overlapping_frames(const Stft& map, Span positions) {
  return {map.get_covering_frames(positions.begin).begin, map.get_covering_frames(positions.end - 1).end};
}

// The sum of the squared windows over a span of the series. Caches the last span, which all short rows share.
template <class T>
class Envelope {
 public:
  Envelope(const Stft& map, const Twiddle<T>* twiddles, int64_t max_length)
      : map_(map), squared_window_(map.n_fft), sums_(max_length) {
    for (int64_t j = 0; j < map.n_fft; ++j) squared_window_.data()[j] = twiddles[j].window * twiddles[j].window;
  }

  const T* compute(Span span) {
    T* __restrict const sums = sums_.data();
    if (span.begin == cached_span_.begin && span.end == cached_span_.end) return sums;
    cached_span_ = span;
    std::fill_n(sums, span.size(), T(0));
    const Span frames = get_overlapping_frames(map_, span);
    for (int64_t frame = frames.begin; frame < frames.end; ++frame) {
      const int64_t start = map_.get_frame_start(frame) - span.begin;
      const Span overlap = Span{start, start + map_.n_fft}.clamp_to(span.size());
      for (int64_t i = overlap.begin; i < overlap.end; ++i) sums[i] += squared_window_.data()[i - start];
    }
    return sums;
  }

 private:
  const Stft map_;
  const Scratch<T> squared_window_, sums_;
  Span cached_span_{0, 0};
};

template <class T>
void pad_series(T* destination, const T* x, const Stft& map, Span positions, Envelope<T>& envelope) {
  const Span valid_span = positions.clamp_to(map.length);
  if (map.inverse) {
    std::fill_n(destination, positions.size(), T(0));
    if (valid_span.size() <= 0) return;
    const T* const sums = envelope.compute(valid_span);
    for (int64_t t = valid_span.begin; t < valid_span.end; ++t) {
      destination[t - positions.begin] = x[t] / sums[t - valid_span.begin];
    }
    return;
  }
  for (int64_t t = positions.begin; t < valid_span.begin; ++t) *destination++ = x[map.reflect_position(t)];
  destination = std::copy_n(x + valid_span.begin, valid_span.size(), destination);
  for (int64_t t = valid_span.end; t < positions.end; ++t) *destination++ = x[map.reflect_position(t)];
}

// Transforms one vector of frames at intervals of `hop` in `padded`, into lines at intervals of `pitch` in `spectrum`.
template <class T, class Size>
void analyze_frames(T* spectrum, int64_t pitch, const T* padded, int64_t hop, Vector<T>* z, Fft<T> fft, Size n) {
  constexpr int kVectorLanes = kLaneCount<T>;
  fft.n = n;
  for (int j = 0; j < n; j += kVectorLanes) {
    Vector<T> block[kVectorLanes];
#pragma GCC unroll 16
    for (int i = 0; i < kVectorLanes; ++i) block[i] = load(padded + i * hop + j);
    transpose<T>(block);
#pragma GCC unroll 16
    for (int i = 0; i < kVectorLanes; ++i) z[j + i] = block[i] * fft.twiddles[j + i].window;
  }
  fft.run_forward(z, [=](int k, Complex<Vector<T>> bin) {
    store(spectrum + k * pitch, bin.re);
    store(spectrum + (n / 2 + 1 + k) * pitch, bin.im);
  });
}

template <class T>
void run_forward(const TransformArgs<T>& args, const Stft map) {
  constexpr int kVectorLanes = kLaneCount<T>;
  const auto fft = create_fft_plan<T>(map);
  const Tiles tiles{map.frame_count, get_frames_per_tile(map)};
  // A pitch that is not a power of two distributes the bins over the cache sets.
  const int64_t pitch = round_up(min64(tiles.size, map.frame_count), kVectorLanes) + kVectorLanes;
  const int64_t bin_count = map.get_bin_count();
  const int64_t max_length = pitch * map.hop + map.n_fft + kVectorLanes;
  parallel_for_tiles(args.row_count, tiles, 3 * map.n_fft, [&](TileRange tile_range) {
    const Scratch<T> padded(max_length), spectrum(2 * bin_count * pitch);
    const Scratch<Vector<T>> z(round_up(map.n_fft, kVectorLanes));
    Envelope<T> envelope(map, fft.twiddles, max_length);
    std::fill_n(padded.data(), max_length, T(0));  // avoids slow subnormals in unused lanes
    tile_range.for_each_tile([&, map](int64_t row, Span frames) {
      const Span positions{map.get_frame_start(frames.begin), map.get_frame_start(frames.end - 1) + map.n_fft};
      pad_series(padded.data(), args.in + row * map.length, map, positions, envelope);
      for (int64_t frame = 0; frame < frames.size(); frame += kVectorLanes) {
        specialize_for<kCommonFftSize>(map.n_fft, [&](auto n) {
          analyze_frames(spectrum.data() + frame, pitch, padded.data() + frame * map.hop, map.hop, z.data(), fft, n);
        });
      }
      int64_t line = 0;
      write_lines(args.out + row * map.get_coefficient_count() + frames.begin, map.frame_count, 2 * bin_count,
                  frames.size(), [&] { return spectrum.data() + pitch * line++; });
    });
  });
}

// Adds `count` windowed frames to `sums`, at intervals of `map.hop`.
template <class T>
T2SFAST_INLINE void overlap_add(T* sums, const Vector<T>* z, const Twiddle<T>* twiddles, const Stft& map,
                                int64_t count) {
  constexpr int kVectorLanes = kLaneCount<T>;
  for (int j = 0; j < map.n_fft; j += kVectorLanes) {
    Vector<T> block[kVectorLanes];
#pragma GCC unroll 16
    for (int i = 0; i < kVectorLanes; ++i) block[i] = z[j + i] * twiddles[j + i].window;
    transpose<T>(block);
#pragma GCC unroll 16
    for (int i = 0; i < kVectorLanes; ++i) {
      T* const destination = sums + i * map.hop + j;
      if (i < count) store(destination, load(destination) + block[i]);
    }
  }
}

// A tile is a span of the series and computes every frame that overlaps it, so no two threads write the same point.
template <class T>
void run_transposed(const TransformArgs<T>& args, const Stft map) {
  constexpr int kVectorLanes = kLaneCount<T>;
  const auto fft = create_fft_plan<T>(map);
  const Tiles tiles{map.length, max64(get_frames_per_tile(map) * map.hop, 8 * map.n_fft)};
  const int64_t max_length = min64(tiles.size, map.length), bin_count = map.get_bin_count();
  parallel_for_tiles(args.row_count, tiles, 3 * map.n_fft / map.hop, [&](TileRange tile_range) {
    const Scratch<T> sums(max_length + 4 * map.n_fft + kVectorLanes);
    const Scratch<Vector<T>> z(round_up(map.n_fft, kVectorLanes));
    Envelope<T> envelope(map, fft.twiddles, max_length);
    for (int64_t j = map.n_fft; j < kVectorLanes; ++j) z.data()[j] = Vector<T>{};
    tile_range.for_each_tile([&, map](int64_t row, Span span) {
      // The reflections of a point are within n_fft of it.
      const Span expanded_span = span.expand(map.inverse ? 0 : map.n_fft);
      const Span frames =
          get_overlapping_frames(map, {max64(expanded_span.begin, -map.get_padding()), expanded_span.end});
      const int64_t origin = map.get_frame_start(frames.begin);
      const int64_t remaining_size = (args.row_count - row) * map.get_coefficient_count();
      const T* const spectrum = args.in + row * map.get_coefficient_count();
      std::fill_n(sums.data(),
                  max64(expanded_span.end, map.get_frame_start(frames.end - 1) + map.n_fft) - origin + kVectorLanes,
                  T(0));
      for (int64_t frame = frames.begin; frame < frames.end; frame += kVectorLanes) {
        fft.run_transposed(z.data(), [=](int k) {
          return Complex<Vector<T>>{load_bounded(spectrum, k * map.frame_count + frame, remaining_size),
                                    load_bounded(spectrum, (bin_count + k) * map.frame_count + frame, remaining_size)};
        });
        overlap_add(sums.data() + map.get_frame_start(frame) - origin, z.data(), fft.twiddles, map, frames.end - frame);
      }
      T* const x = args.out + row * map.length;
      const auto load_padded = [&](int64_t position) { return sums.data()[position - origin]; };
      if (map.inverse) {
        const T* const weights = envelope.compute(span);
        for (int64_t t = span.begin; t < span.end; ++t) x[t] = load_padded(t) / weights[t - span.begin];
      } else {
        for (int64_t t = span.begin; t < span.end; ++t) x[t] = load_padded(t) + map.sum_reflections<T>(t, load_padded);
      }
    });
  });
}

}  // namespace

T2SFAST_DEFINE_TRANSFORM(Stft)

}  // namespace t2sfast::T2SFAST_ISA
