#include "common/resample.h"

#include "cpu/transforms.h"
#include "cpu/transforms/tiles.h"
#include "cpu/transforms/vectors.h"
#include "runtime/scratch.h"

namespace t2sfast::T2SFAST_ISA {
namespace {

constexpr int64_t kTileSize = 2048;

// Adjacent source points are loaded as 64-bit pairs, ordered so that shuffles within 128 bits can deinterleave them.
constexpr int get_pair_lane(int half, int pair) { return pair / 2 * 4 + half * 2 + pair % 2; }

template <int kSide>
constexpr int get_deinterleave_lane(int lane) {
  return lane % 4 / 2 * kLanes + lane / 4 * 4 + lane % 2 * 2 + kSide;
}

template <int kHalf, int... kPair>
T2SFAST_INLINE Vec load_pairs(const float* x, const int64_t* left_indices, std::integer_sequence<int, kPair...>) {
  typedef double Pair __attribute__((aligned(alignof(float)), may_alias));  // memcpy would use integer registers
  return bit_cast<Vec>(
      Vector<double>{*reinterpret_cast<const Pair*>(x + left_indices[get_pair_lane(kHalf, kPair)])...});
}

// Loads pairs, because gather instructions are slower on most processors.
T2SFAST_INLINE Vec interpolate(const float* x, const int64_t* left_indices, Vec weights) {
  constexpr auto kPairs = std::make_integer_sequence<int, kLanes / 2>{};
  const Vec a = load_pairs<0>(x, left_indices, kPairs), b = load_pairs<1>(x, left_indices, kPairs);
  return lerp(shuffle_lanes<get_deinterleave_lane<0>>(a, b), shuffle_lanes<get_deinterleave_lane<1>>(a, b), weights);
}

T2SFAST_INLINE Vector<double> interpolate(const double* x, const int64_t* left_indices, Vector<double> weights) {
  Vector<double> left{}, right{};
  for (int i = 0; i < kLaneCount<double>; ++i) left[i] = x[left_indices[i]], right[i] = x[left_indices[i] + 1];
  return lerp(left, right, weights);
}

// The taps of one tile, as a structure of arrays.
template <class T>
class TapTable {
 public:
  TapTable() : left_indices_(kTileSize), remainders_(kTileSize), weights_(kTileSize) {}

  // Computes tap i from tap i - kDependencyDistance, so that the loop vectorizes.
  void precompute_taps(const Resample map, int64_t first_index, int64_t count) {
    constexpr int kDependencyDistance = 16;
    int64_t* __restrict const left_indices = left_indices_.data(), * __restrict const remainders = remainders_.data();
    const Tap unit_increment = map.get_tap(1), block_increment = map.get_tap(kDependencyDistance);
    Tap tap = map.get_tap(first_index);
    for (int i = 0; i < kDependencyDistance; ++i, tap = map.advance_tap(tap, unit_increment)) {
      left_indices[i] = i < count ? tap.left : 0, remainders[i] = tap.remainder;
    }
    for (int64_t i = kDependencyDistance; i < count; ++i) {
      const Tap next_tap = map.advance_tap({left_indices[i - kDependencyDistance], remainders[i - kDependencyDistance]},
                                           block_increment);
      left_indices[i] = next_tap.left, remainders[i] = next_tap.remainder;
    }
    T* const weights = weights_.data();
    if (map.get_interval_count() <= INT32_MAX) {  // AVX2 has no conversion from int64
      for (int64_t i = 0; i < max64(count, kDependencyDistance); ++i) {
        weights[i] = map.get_weight<T>(int32_t(remainders[i]));
      }
    } else {
      for (int64_t i = 0; i < max64(count, kDependencyDistance); ++i) weights[i] = map.get_weight<T>(remainders[i]);
    }
  }

  // Writes the first `count` points of `row_count` rows, loading each tap once for all rows.
  void apply(T* out, const T* x, const Resample map, int64_t row_count, int64_t count) const {
    if (count < kLaneCount<T>) {
      for (int64_t row = 0; row < row_count; ++row, out += map.target_length, x += map.source_length) {
        write_vectorized(out, count,
                         [&](int64_t) { return interpolate(x, left_indices_.data(), load(weights_.data())); });
      }
      return;
    }
    for (int64_t offset = 0; offset < count; offset += kLaneCount<T>) {
      const int64_t i = min64(offset, count - kLaneCount<T>);
      apply_vector(out + i, x, map, row_count, left_indices_.data() + i, load(weights_.data() + i));
    }
  }

 private:
  // Not inlined, because the caller leaves too few registers for `left_indices`.
  __attribute__((noinline)) static void apply_vector(T* out, const T* x, const Resample map, int64_t row_count,
                                                     const int64_t* tap_indices, Vector<T> weights) {
    int64_t left_indices[kLaneCount<T>];
#pragma GCC unroll 16
    for (int lane = 0; lane < kLaneCount<T>; ++lane) left_indices[lane] = tap_indices[lane];
    for (; row_count > 0; --row_count, out += map.target_length, x += map.source_length) {
      store(out, interpolate(x, left_indices, weights));
    }
  }

  const Scratch<int64_t> left_indices_, remainders_;
  const Scratch<T> weights_;
};

template <class T>
void run_forward(const TransformArgs<T>& args, const Resample map) {
  // Long rows often have a power-of-two stride, so a large group would cause cache conflict misses.
  const int64_t rows_per_group = max64(map.source_length, map.target_length) > 256 ? 8 : 32;
  parallel_for_tiles(args.row_count, Tiles{map.target_length, kTileSize}, 1, [&](TileRange tile_range) {
    TapTable<T> taps;
    tile_range.for_each_span([&, args, map](Span span, Span rows) {
      // Interior points have a right source neighbor. The remaining points equal the last source point.
      const int64_t interior_count = map.source_length > 1 ? span.clamp_to(map.get_interval_count()).size() : 0;
      if (interior_count) taps.precompute_taps(map, span.begin, interior_count);
      for (int64_t row = rows.begin; row < rows.end;) {
        const T* x = args.in + row * map.source_length;
        T* out = args.out + row * map.target_length + span.begin;
        const int64_t end = min64(row + rows_per_group, rows.end);
        if (interior_count) taps.apply(out, x, map, end - row, interior_count);
        for (; row < end; ++row, x += map.source_length, out += map.target_length) {
          for (int64_t i = interior_count; i < span.size(); ++i) out[i] = x[map.get_last_source_index()];
        }
      }
    });
  });
}

// One row per lane, so that the divisions for a source point's targets and weights are amortized over the rows.
template <class T>
void run_transposed(const TransformArgs<T>& args, const Resample map) {
  constexpr int kVectorLanes = kLaneCount<T>;
  const int64_t ratio = ceil_div(map.get_interval_count(), max64(map.get_last_source_index(), 1));
  if (ratio > kTileSize) {  // the targets of a single source point would exceed the cache
    return parallel_for(args.row_count * map.source_length, 16, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const T* const y = args.in + i / map.source_length * map.target_length;
        args.out[i] = map.apply_transposed<T>([=](int64_t j) { return y[j]; }, i % map.source_length,
                                              map.get_dependent_targets(i % map.source_length));
      }
    });
  }
  const Tiles groups{args.row_count, kVectorLanes};
  const Tiles tiles{map.source_length, round_up(ceil_div(512, ratio), kVectorLanes)};
  parallel_for_tiles(groups.get_count(), tiles, 16 * ratio, [&](TileRange tile_range) {
    const Scratch<Vector<T>> transposed_targets((tiles.size + 2) * ratio + kVectorLanes);
    tile_range.for_each_tile([&, args, map](int64_t group, Span span) {
      const Span rows = groups[group];
      const Span target_span{map.get_dependent_targets(span.begin).begin, map.get_dependent_targets(span.end - 1).end};
      Vector<T> block[kVectorLanes] = {};
      for (int64_t i = target_span.begin; i < target_span.end; i += kVectorLanes) {
        for (int lane = 0; lane < kVectorLanes; ++lane) {
          const int64_t row = min64(rows.begin + lane, rows.end - 1);
          block[lane] = load_bounded(args.in, row * map.target_length + i, args.row_count * map.target_length);
        }
        transpose<T>(block);
        for (int j = 0; j < kVectorLanes; ++j) transposed_targets.data()[i - target_span.begin + j] = block[j];
      }
      const auto load_target = [&](int64_t i) { return transposed_targets.data()[i - target_span.begin]; };
      for (int64_t s = span.begin; s < span.end; s += kVectorLanes) {
        const int64_t count = min64(span.end - s, kVectorLanes);
        for (int j = 0; j < count; ++j) {
          block[j] = map.apply_transposed<T>(load_target, s + j, map.get_dependent_targets(s + j));
        }
        transpose<T>(block);
        for (int lane = 0; lane < rows.size(); ++lane) {
          write_vectorized(args.out + (rows.begin + lane) * map.source_length + s, count,
                           [&](int64_t) { return block[lane]; });
        }
      }
    });
  });
}

}  // namespace

T2SFAST_DEFINE_TRANSFORM(Resample)

}  // namespace t2sfast::T2SFAST_ISA
