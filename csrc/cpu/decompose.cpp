#include "common/decompose.h"

#include <algorithm>

#include "cpu/transforms.h"
#include "cpu/transforms/tiles.h"
#include "cpu/transforms/vectors.h"
#include "runtime/scratch.h"

namespace t2sfast::T2SFAST_ISA {
namespace {

// Independent accumulators hide the latency of an addition.
constexpr int kAccumulatorCount = 4;

// `count` values at intervals of `stride`.
template <class T>
struct StridedTerms {
  const T* first;
  int64_t count, stride;
};

// destination[i] = scale * (the sum of the terms `a` and `b`, offset by i). Writes `count` elements, rounded up to a
// multiple of kAccumulatorCount vectors.
template <class T>
T2SFAST_INLINE void sum_terms(T* destination, int64_t count, StridedTerms<T> a, StridedTerms<T> b, T scale) {
  for (int64_t i = 0; i < count; i += kAccumulatorCount * kLaneCount<T>) {
    Vector<T> sums[kAccumulatorCount] = {};
    const auto accumulate = [&](StridedTerms<T> terms) {
      for (int64_t k = 0; k < terms.count; ++k) {
        for (int c = 0; c < kAccumulatorCount; ++c) {
          sums[c] += load(terms.first + k * terms.stride + i + c * kLaneCount<T>);
        }
      }
    };
    accumulate(a);
    accumulate(b);
    for (int c = 0; c < kAccumulatorCount; ++c) store(destination + i + c * kLaneCount<T>, sums[c] * scale);
  }
}

// One thread's buffers, which hold a tile and its halo at two consecutive levels of the cascade.
template <class T>
class Cascade {
 public:
  Cascade(const Decompose& map, Tiles tiles)
      : buffer_size_(round_up(min64(tiles.size, map.length) + 2 * map.total_radius, kLaneCount<T>) +
                     kAccumulatorCount * kLaneCount<T>),
        memory_(3 * buffer_size_) {
    std::fill_n(memory_.data(), 3 * buffer_size_, T(0));  // avoids slow subnormals in unused lanes
  }

  void reset(int64_t origin) {
    current = {memory_.data(), origin};
    next = {memory_.data() + buffer_size_, origin};
  }

  // Fills `next` over `span` with the moving average of `current`, padded with `left_padding` and `right_padding`.
  //
  // A running sum would accumulate rounding error and propagate a NaN to the end. A two-level sum over groups of about
  // sqrt(window_size) points does neither, and vectorizes.
  void apply_average(MovingAverage average, Span span, T left_padding, T right_padding) {
    const Span input_span = span.expand(average.radius);
    if (input_span.begin < 0) std::fill_n(&current[input_span.begin], -input_span.begin, left_padding);
    if (input_span.end > average.length) {
      std::fill_n(&current[average.length], input_span.end - average.length, right_padding);
    }
    const T* const source = &current[input_span.begin];
    const int window_size = static_cast<int>(average.get_window_size());
    const T scale = T(1) / window_size;
    if (window_size < 12) return sum_terms<T>(&next[span.begin], span.size(), {source, window_size, 1}, {}, scale);
    T* const partial_sums = memory_.data() + 2 * buffer_size_;
    const int group_size = static_cast<int>(__builtin_sqrtf(window_size)), group_count = window_size / group_size;
    sum_terms<T>(partial_sums, span.size() + (group_count - 1) * group_size, {source, group_size, 1}, {}, 1);
    sum_terms<T>(&next[span.begin], span.size(), {partial_sums, group_count, group_size},
                 {source + group_count * group_size, window_size % group_size, 1}, scale);
  }

  void swap_buffers() { std::swap(current.data, next.data); }

  SeriesWindow<T> current{}, next{};

 private:
  const int64_t buffer_size_;
  const Scratch<T> memory_;
};

template <class T, class Body>
void for_each_tile(const TransformArgs<T>& args, const Decompose& map, Body body) {
  const Tiles tiles{map.length, max64(2048, 8 * map.total_radius)};
  parallel_for_tiles(args.row_count, tiles, 2 * map.level_count, [&](TileRange tile_range) {
    Cascade<T> cascade(map, tiles);
    tile_range.for_each_tile([&](int64_t row, Span tile) {
      cascade.reset(tile.begin - map.total_radius);
      body(cascade, row, tile);
    });
  });
}

template <class T>
void run_forward(const TransformArgs<T>& args, const Decompose& map) {
  for_each_tile(args, map, [&](Cascade<T>& cascade, int64_t row, Span tile) {
    int64_t halo = map.total_radius;
    Span span = tile.expand(halo).clamp_to(map.length);
    std::copy_n(args.in + row * map.length + span.begin, span.size(), &cascade.current[span.begin]);
    T* band = args.out + row * map.get_output_size() + tile.begin;
    for (int level = 0; level < map.level_count; ++level, band += map.length) {
      const T left_padding = cascade.current[span.begin], right_padding = cascade.current[span.end - 1];
      span = tile.expand(halo -= map.radii[level]).clamp_to(map.length);
      cascade.apply_average(map.get_average(level), span, left_padding, right_padding);
      const T *const unsmoothed = &cascade.current[tile.begin], *const smoothed = &cascade.next[tile.begin];
      write_vectorized(band, tile.size(), [=](int64_t i) { return load(unsmoothed + i) - load(smoothed + i); });
      cascade.swap_buffers();
    }
    std::copy_n(&cascade.current[tile.begin], tile.size(), band);
  });
}

template <class T>
void run_transposed(const TransformArgs<T>& args, const Decompose& map) {
  for_each_tile(args, map, [&](Cascade<T>& cascade, int64_t row, Span tile) {
    const T* const bands = args.in + row * map.get_output_size();
    int64_t halo = map.total_radius;
    Span span = tile.expand(halo).clamp_to(map.length);
    for (int64_t t = span.begin; t < span.end; ++t) {
      cascade.current[t] = map.get_band_difference(bands, map.level_count, t);
    }
    for (int level = map.level_count - 1; level >= 0; --level) {
      const MovingAverage average = map.get_average(level);
      span = tile.expand(halo -= average.radius).clamp_to(map.length);
      // The window is symmetric, so the transpose equals a zero-padded average except at the two endpoints.
      cascade.apply_average(average, span, 0, 0);
      for (int64_t endpoint : {int64_t{0}, map.length - 1}) {
        if (span.contains(endpoint)) cascade.next[endpoint] = average.apply_transposed(cascade.current, endpoint);
      }
      cascade.swap_buffers();
      for (int64_t t = span.begin; t < span.end; ++t) cascade.current[t] += map.get_band_difference(bands, level, t);
    }
    std::copy_n(&cascade.current[tile.begin], tile.size(), args.out + row * map.length + tile.begin);
  });
}

}  // namespace

T2SFAST_DEFINE_TRANSFORM(Decompose)

}  // namespace t2sfast::T2SFAST_ISA
