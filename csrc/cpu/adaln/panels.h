// Transposition between row-major tokens and float panels, (feature_count, kPanelWidth), and the layer norm of a panel.
#pragma once

#include <algorithm>

#include "cpu/adaln/quantize.h"
#include "cpu/adaln/schedule.h"

namespace t2sfast::T2SFAST_ISA {

// Fills `panel` from the `feature_count` floats at get_row(t) for each token t. Null rows and unused lanes are zero.
template <class GetRow>
void read_panel(float* panel, int64_t feature_count, int64_t token_count, GetRow get_row) {
  for (int64_t first_token = 0; first_token < token_count; first_token += kLanes) {
    const float* rows[kLanes];
    for (int t = 0; t < kLanes; ++t) rows[t] = first_token + t < token_count ? get_row(first_token + t) : nullptr;
    const auto read_block = [&](int64_t k, int64_t count) __attribute__((always_inline)) {
      Vec block[kLanes];
#pragma GCC unroll 16
      for (int t = 0; t < kLanes; ++t) block[t] = rows[t] ? load_partial(rows[t] + k, count) : Vec{};
      transpose_lanes(block);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        if (i < count) store(panel + (k + i) * kPanelWidth + first_token, block[i]);
      }
    };
    int64_t k = 0;
    for (; k + kLanes <= feature_count; k += kLanes) read_block(k, kLanes);
    if (k < feature_count) read_block(k, feature_count - k);
  }
}

// Calls write(t, k, v, count) for each vector v of token t, which holds `count` features starting at index k.
template <class Write>
void write_panel(const float* panel, int64_t feature_count, int64_t token_count, Write write) {
  for (int64_t first_token = 0; first_token < token_count; first_token += kLanes) {
    const auto write_block = [&](int64_t k, int64_t count) __attribute__((always_inline)) {
      Vec block[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) block[i] = i < count ? load(panel + (k + i) * kPanelWidth + first_token) : Vec{};
      transpose_lanes(block);
#pragma GCC unroll 16
      for (int t = 0; t < kLanes; ++t) {
        if (first_token + t < token_count) write(first_token + t, k, block[t], count);
      }
    };
    int64_t k = 0;
    for (; k + kLanes <= feature_count; k += kLanes) write_block(k, kLanes);
    if (k < feature_count) write_block(k, feature_count - k);
  }
}

// The layer norm of one vector of tokens.
struct LayerNorm {
  LayerNorm(const float* column, int64_t width, float eps) {
    const auto load_row = [=](int64_t k) { return load(column + k * kPanelWidth); };
    // Subtracts the first feature before summing, so that a large offset does not cost precision.
    const Vec origin = load_row(0);
    const Vec average =
        origin + sum_column<false>(width, [=](int64_t k) { return load_row(k) - origin; }) / float(width);
    const Vec sum_of_squares = sum_column<true>(width, [=](int64_t k) { return load_row(k) - average; });
    mean = average, inverse_std = 1.f / sqrt_vector(sum_of_squares / float(width) + eps);
  }

  T2SFAST_INLINE Vec operator()(const float* row) const { return (load(row) - mean) * inverse_std; }

  Vec mean, inverse_std;
};

}  // namespace t2sfast::T2SFAST_ISA
