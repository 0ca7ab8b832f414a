// Quantization and packing of floats into an operand format.
#pragma once

#include <algorithm>

#include "cpu/adaln/formats.h"

namespace t2sfast::T2SFAST_ISA {

// Calls visitor(i, v) with kCount vectors at a time, starting at element i of `row`, zero-padded beyond `count`.
template <int kCount, class Visitor>
T2SFAST_INLINE void for_each_in_row(const float* row, int64_t count, Visitor visitor) {
  Vec v[kCount];
  int64_t i = 0;
  for (; i + kCount * kLanes <= count; i += kCount * kLanes) {
    for (int j = 0; j < kCount; ++j) v[j] = load(row + i + j * kLanes);
    visitor(i, v);
  }
  if (i == count) return;
  for (int j = 0; j < kCount; ++j) v[j] = load_partial(row + i + j * kLanes, count - i - j * kLanes);
  visitor(i, v);
}

// Calls visitor(r, v) with the kCount vectors load_row(r), load_row(r + 1), ..., zero-padded from row `end`.
template <int kCount, class LoadRow, class Visitor>
T2SFAST_INLINE void for_each_in_column(int64_t begin, int64_t end, LoadRow load_row, Visitor visitor) {
  Vec v[kCount];
  int64_t r = begin;
  for (; r + kCount <= end; r += kCount) {
    for (int j = 0; j < kCount; ++j) v[j] = load_row(r + j);
    visitor(r, v);
  }
  if (r == end) return;
  for (int j = 0; j < kCount; ++j) v[j] = r + j < end ? load_row(r + j) : Vec{};
  visitor(r, v);
}

// Sums load_row(r), or its square if kSquared, over the rows. Four accumulators hide the latency.
template <bool kSquared, class LoadRow>
T2SFAST_INLINE Vec sum_column(int64_t row_count, LoadRow load_row) {
  Vec sums[4] = {};
  for_each_in_column<4>(0, row_count, load_row, [&](int64_t, const Vec* v) {
    for (int j = 0; j < 4; ++j) sums[j] = kSquared ? multiply_add(v[j], v[j], sums[j]) : sums[j] + v[j];
  });
  return sums[0] + sums[1] + (sums[2] + sums[3]);
}

constexpr int64_t kBlockValues = Int8::kBlockWords * Int8::kValuesPerWord;

// Unlike max_vector, propagates a NaN from either argument.
T2SFAST_INLINE Vec max_propagating_nan(Vec maximum, Vec v) { return max_vector(v, maximum) + 0.f * v; }

// The per-lane sum of squares and absolute maximum. add() takes four vectors at a time.
struct QuantizationStats {
  Vec sums[4] = {}, max_abs{};

  T2SFAST_INLINE void add(const Vec* v) {
    for (int j = 0; j < 4; ++j) sums[j] = multiply_add(v[j], v[j], sums[j]);
    max_abs = max_vector(max_abs, max_vector(max_vector(abs_vector(v[0]), abs_vector(v[1])),
                                             max_vector(abs_vector(v[2]), abs_vector(v[3]))));
  }

  T2SFAST_INLINE Vec get_sum_of_squares() const { return sums[0] + sums[1] + (sums[2] + sums[3]); }
};

// Returns the scales of up to kLanes rows, one per lane.
template <class Format>
T2SFAST_INLINE Vec compute_row_scales(const float* row, int64_t stride, int64_t row_count, int64_t count) {
  float sums_of_squares[kLanes] = {}, max_abs_values[kLanes] = {};
  for (int64_t r = 0; r < row_count; ++r, row += stride) {
    if constexpr (kIsInt8<Format>) {
      Vec max_squares{}, max_abs{};
      for_each_in_row<kBlockValues / kLanes>(row, count, [&](int64_t, const Vec* v) {
        Vec sum{}, block_max_abs{};
        for (int j = 0; j < kBlockValues / kLanes; ++j) {
          sum = multiply_add(v[j], v[j], sum), block_max_abs = max_vector(block_max_abs, abs_vector(v[j]));
        }
        max_squares = max_propagating_nan(max_squares, sum_lanes<4>(sum + swap_lanes<1>(sum)));
        max_abs = max_vector(max_abs, block_max_abs);
      });
      sums_of_squares[r] = max_propagating_nan(max_squares, swap_lanes<2>(max_squares))[0];
      max_abs_values[r] = reduce_max(max_abs)[0];
    } else {
      QuantizationStats stats;
      for_each_in_row<4>(row, count, [&](int64_t, const Vec* v) { stats.add(v); });
      sums_of_squares[r] = sum_lanes(stats.get_sum_of_squares())[0], max_abs_values[r] = reduce_max(stats.max_abs)[0];
    }
  }
  return Format::compute_scale(load(sums_of_squares), load(max_abs_values));
}

template <class Format, class LoadRow>
T2SFAST_INLINE Vec compute_column_scale(int64_t row_count, LoadRow load_row) {
  if constexpr (kIsInt8<Format>) {
    Vec max_squares{}, max_abs{};
    for (int64_t first_row = 0; first_row < row_count; first_row += kBlockValues) {
      Vec sums[4] = {};
      for_each_in_column<4>(
          first_row, std::min(row_count, first_row + kBlockValues), load_row, [&](int64_t, const Vec* v) {
            for (int j = 0; j < 4; ++j) sums[j] = multiply_add(v[j], v[j], sums[j]);
            max_abs = max_vector(max_abs,
                                 max_vector(abs_vector(v[0]) + abs_vector(v[1]), abs_vector(v[2]) + abs_vector(v[3])));
          });
      max_squares = max_propagating_nan(max_propagating_nan(max_squares, sums[0] + sums[1]), sums[2] + sums[3]);
    }
    return Int8::compute_scale(max_squares, max_abs);
  } else {
    QuantizationStats stats;
    for_each_in_column<4>(0, row_count, load_row, [&](int64_t, const Vec* v) { stats.add(v); });
    return Format::compute_scale(stats.get_sum_of_squares(), stats.max_abs);
  }
}

// Packs `row_count` rows of `count` floats. `destination_stride` must be at least get_padded_word_count(count).
template <class Format>
void pack_rows(Word<Format>* destination, int64_t destination_stride, const float* source, int64_t stride,
               int64_t row_count, int64_t count) {
  for (int64_t first_row = 0; first_row < row_count; first_row += kLanes) {
    const int64_t height = std::min<int64_t>(kLanes, row_count - first_row);
    Vec scales = splat(1.f);
    if constexpr (Format::kIsScaled) scales = compute_row_scales<Format>(source, stride, height, count);
    const Vec gains = 1.f / scales;
    for (int64_t r = 0; r < height; ++r, source += stride, destination += destination_stride) {
      for_each_in_row<Format::kValuesPerWord>(
          source, count, [destination, gain = splat(gains[r])](uint64_t i, const Vec* v) {
            store(destination + i / Format::kValuesPerWord, Format::pack_adjacent_lanes(v, gain));
          });
      const int64_t depth = get_word_count<Format>(count);
      if constexpr (kIsWinograd<Format>) {
        uint32_t correction = 0;
        for (int64_t k = 0; k < depth; k += 2) {
          correction += uint32_t(int16_t(destination[k]) * int16_t(destination[k + 1])) +
                        int16_t(destination[k] >> 16) * int16_t(destination[k + 1] >> 16);
        }
        destination[depth + 1] = -correction;
      }
      if constexpr (Format::kIsScaled) destination[depth] = bit_cast<Word<Format>>(scales[r]);
    }
  }
}

// Packs one vector of tokens, multiplied by `factor`, into get_stored_word_count(row_count) rows with row stride
// `stride`. The first pass reads row r with load_row(r), and the second pass, if any, with reload_row(r).
template <class Format, class LoadRow, class ReloadRow>
T2SFAST_INLINE void pack_column(Word<Format>* destination, int64_t stride, int64_t row_count, LoadRow load_row,
                                ReloadRow reload_row, float factor = 1) {
  Vec gain = splat(factor);
  const auto store_word = [&](const Vec* v) __attribute__((always_inline)) {
    const auto word = Format::pack_across_vectors(v, gain);
    store(destination, word), destination += stride;
    return word;
  };
  if constexpr (!Format::kIsScaled) {
    for_each_in_column<Format::kValuesPerWord>(0, row_count, load_row, [&](int64_t, const Vec* v) { store_word(v); });
  } else {
    const Vec scale = compute_column_scale<Format>(row_count, load_row);
    Word<Format>* metadata_row = destination + get_word_count<Format>(row_count) * stride;
    store(metadata_row, bit_cast<Bits>(scale * factor));
    gain = 1.f / scale;
    if constexpr (kIsInt8<Format>) {
      for (int64_t block_start = 0; block_start < row_count; block_start += kBlockValues) {
        Int8::Sum offset_sum{};
        for_each_in_column<4>(block_start, std::min(row_count, block_start + kBlockValues), reload_row,
                              [&](int64_t, const Vec* v) {
                                offset_sum = Int8::dot(offset_sum, splat(Int8::kZeroWeights), store_word(v));
                              });
        store(metadata_row += stride, bit_cast<Bits>(-offset_sum));
      }
    } else if constexpr (kIsWinograd<Format>) {
      Bits correction{};
      for_each_in_column<4>(0, row_count, reload_row, [&](int64_t, const Vec* v) {
        const Bits even_word = store_word(v);
        correction = Format::dot(correction, even_word, store_word(v + 2));
      });
      store(metadata_row + stride, -correction);
    } else {
      for_each_in_column<2>(0, row_count, reload_row, [&](int64_t, const Vec* v) { store_word(v); });
    }
  }
}

// Packs a (row_count, token_count) matrix with row stride `stride`.
template <class Format>
void pack_columns(Word<Format>* destination, int64_t destination_stride, const float* source, int64_t stride,
                  int64_t row_count, int64_t token_count, float factor = 1) {
  const auto pack_vector = [=](int64_t t, int64_t count) __attribute__((always_inline)) {
    const auto load_row = [=](int64_t r) { return load_partial(source + r * stride + t, count); };
    pack_column<Format>(destination + t, destination_stride, row_count, load_row, load_row, factor);
  };
  int64_t t = 0;
  for (; t + kLanes <= token_count; t += kLanes) pack_vector(t, kLanes);
  if (t < token_count) pack_vector(t, token_count - t);
}

}  // namespace t2sfast::T2SFAST_ISA
