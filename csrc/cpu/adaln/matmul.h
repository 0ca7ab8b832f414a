// The matrix multiplication kernel for linear layers, attention scores and their weighted sum: a matrix times a panel.
// A panel has one column per token, up to kPanelWidth, and one row per word of features.
#pragma once

#include <algorithm>

#include "cpu/adaln/formats.h"
#include "runtime/scratch.h"

namespace t2sfast::T2SFAST_ISA {

// A tile's accumulators, one row of the panel and one broadcast value must fit the registers together.
#if defined(__AVX512F__)
constexpr int kTileRows = 8, kTileVectors = 2;
#elif defined(__aarch64__)
constexpr int kTileRows = 4, kTileVectors = 4;
#else
constexpr int kTileRows = 6, kTileVectors = 2;
#endif
constexpr int64_t kPanelWidth = kTileVectors * kLanes;

template <class Format>
constexpr int kTileHeight = kIsWinograd<Format> ? 4 : kTileRows;  // Winograd needs two registers per operand

enum class Layout {
  kWeights,  // a[row * stride + k], with a prefetch of the next tile
  kRows,     // a[row * stride + k]
  kColumns,  // a[k * stride + row]
};

template <class Format>
struct MatmulArgs {
  const Word<Format>* a;
  int64_t a_stride;
  const Word<Format>* panel;
  int64_t depth;  // in words, at least 1
  float* c;
  int64_t c_stride;
  const float* bias = nullptr;  // kWeights: the initial value of each row
  bool accumulate = false;      // kRows: add to c
};

// Computes `tile_count` consecutive tiles, starting at `row`.
template <class Format, Layout kLayout, int kRows, int kVectors>
__attribute__((noinline)) void multiply_tiles(const MatmulArgs<Format>& args, int64_t row, int64_t tile_count) {
  const int64_t row_stride = kLayout == Layout::kColumns ? 1 : args.a_stride;
  const int64_t k_stride = kLayout == Layout::kColumns ? args.a_stride : 1;
  const int64_t c_stride = args.c_stride;
  for (; tile_count > 0; --tile_count, row += kRows) {
    using Sum = typename Format::Sum;
    Sum sums[kRows][kVectors];
    const auto for_each_sum = [&](auto visitor) __attribute__((always_inline)) {
#pragma GCC unroll 16
      for (int i = 0; i < kRows * kVectors; ++i) visitor(sums[i / kVectors][i % kVectors], i / kVectors, i % kVectors);
    };
    const auto get_c_address = [c = args.c + row * c_stride, c_stride](int r, int v) {
      return c + r * c_stride + v * kLanes;
    };
    const auto for_each_initial_value = [&](auto consumer) __attribute__((always_inline)) {
      if (kLayout == Layout::kWeights && args.bias) {
        for_each_sum([&, bias = args.bias + row](Sum& sum, int r, int v) { consumer(sum, r, v, splat(bias[r])); });
      } else if (kLayout == Layout::kRows && args.accumulate) {
        for_each_sum([&](Sum& sum, int r, int v) { consumer(sum, r, v, load(get_c_address(r, v))); });
      } else {
        for_each_sum([&](Sum& sum, int r, int v) { consumer(sum, r, v, Vec{}); });
      }
    };
    const Word<Format>* a = args.a + row * row_stride;
    const Word<Format>* b = args.panel;
    const Word<Format>* prefetch_address = a + (kRows + 2) * row_stride;
    const Word<Format>* const end = b + args.depth * kPanelWidth;
    const auto accumulate_until = [&](const Word<Format>* stop) __attribute__((always_inline)) {
#pragma GCC unroll 2
      do {
        // A tile's rows are too short for the hardware prefetcher.
        if constexpr (kLayout == Layout::kWeights) __builtin_prefetch(prefetch_address), prefetch_address += kRows;
        for_each_sum(
            [&](Sum& sum, int r, int v) { sum = Format::dot(sum, splat(a[r * row_stride]), load(b + v * kLanes)); });
        a += k_stride, b += kPanelWidth;
      } while (b != stop);
    };
    // Requires that `a` and `b` point to their scales, which follow the last word.
    const auto rescale = [&](Bits total, int r, int v, Vec initial) __attribute__((always_inline)) {
      const Vec scale = bit_cast<Vec>(splat(a[r * row_stride])) * bit_cast<Vec>(load(b + v * kLanes));
      store(get_c_address(r, v),
            multiply_add(__builtin_convertvector(bit_cast<Vector<int32_t>>(total), Vec), scale, initial));
    };

    if constexpr (kIsInt8<Format> && std::is_same_v<Sum, Bits>) {  // 32-bit accumulators need no blocks
      Bits initial_sums[kVectors] = {};
      for (int64_t block = 1; block <= ceil_div(args.depth, Int8::kBlockWords); ++block) {
        for (int v = 0; v < kVectors; ++v) initial_sums[v] += load(end + block * kPanelWidth + v * kLanes);
      }
      for_each_sum([&](Sum& sum, int, int v) { sum = initial_sums[v]; });
      accumulate_until(end);
      for_each_initial_value(rescale);
    } else if constexpr (kIsInt8<Format>) {
      Bits totals[kRows][kVectors];  // in memory, so the first block does not load them and the last does not store
      const Word<Format>* initial_sum_row = end;
      const auto accumulate_block = [&]() __attribute__((always_inline)) {
        initial_sum_row += kPanelWidth;
        for_each_sum([&](Sum& sum, int, int v) { sum = bit_cast<Sum>(load(initial_sum_row + v * kLanes)); });
        accumulate_until(b + std::min<int64_t>(end - b, Int8::kBlockWords * kPanelWidth));
      };
      if (args.depth > Int8::kBlockWords) {
        accumulate_block();
        for_each_sum([&](Sum& sum, int r, int v) { totals[r][v] = Format::widen(sum); });
      } else {
        for_each_sum([&](Sum&, int r, int v) { totals[r][v] = Bits{}; });
      }
      for (accumulate_block(); b != end; accumulate_block()) {
        for_each_sum([&](Sum& sum, int r, int v) { totals[r][v] += Format::widen(sum); });
      }
      for_each_initial_value(
          [&](Sum& sum, int r, int v, Vec initial) { rescale(totals[r][v] + Format::widen(sum), r, v, initial); });
    } else if constexpr (kIsWinograd<Format>) {
      for_each_sum([&](Sum& sum, int r, int v) {
        sum = a[r * row_stride + args.depth + 1] + load(end + kPanelWidth + v * kLanes);
      });
#pragma GCC unroll 4
      do {
        __builtin_prefetch(prefetch_address), prefetch_address += 2 * kRows;
        for_each_sum([&](Sum& sum, int r, int v) {
          const Bits a0 = splat(a[r * row_stride]), a1 = splat(a[r * row_stride + 1]);
          sum = Format::accumulate_winograd_dot(sum, a0, a1, load(b + v * kLanes), load(b + kPanelWidth + v * kLanes));
        });
        a += 2, b += 2 * kPanelWidth;
      } while (b != end);
      for_each_initial_value(rescale);
    } else if constexpr (Format::kIsScaled) {
      for_each_sum([](Sum& sum, int, int) { sum = Sum{}; });
      accumulate_until(end);
      for_each_initial_value(rescale);
    } else {
      for_each_initial_value([](Sum& sum, int, int, Vec initial) { sum = initial; });
      accumulate_until(end);
      for_each_sum([&](Sum& sum, int r, int v) { store(get_c_address(r, v), sum); });
    }
  }
}

template <class Format, Layout kLayout, int kRows = kTileHeight<Format>, int kVectors = kTileVectors>
T2SFAST_INLINE void dispatch_tiles(const MatmulArgs<Format>& args, int row_count, int vector_count, int64_t row,
                                   int64_t tile_count) {
  if constexpr (kVectors > 1 && kRows == kTileHeight<Format>) {
    if (vector_count < kVectors) {
      return dispatch_tiles<Format, kLayout, kRows, kVectors - 1>(args, row_count, vector_count, row, tile_count);
    }
  }
  if constexpr (kRows > 1) {
    if (row_count < kRows) {
      return dispatch_tiles<Format, kLayout, kRows - 1, kVectors>(args, row_count, vector_count, row, tile_count);
    }
  }
  multiply_tiles<Format, kLayout, kRows, kVectors>(args, row, tile_count);
}

// Multiplies the weights by a single token, for which a tile would use only one lane, by vectorizing along the
// reduction axis. Integer addition is associative, so the result equals a tile's. It is broadcast to every lane.
template <class Format>
void multiply_single_token(const MatmulArgs<Format>& args, int64_t row_count) {
  const int64_t padded_depth = round_up(args.depth, kLanes);  // the weight rows have at least this padding
  const Scratch<uint32_t> token(padded_depth);
  for (int64_t k = 0; k < padded_depth; ++k) token.data()[k] = k < args.depth ? args.panel[k * kPanelWidth] : 0;
  const Vec token_scale = splat(bit_cast<float>(args.panel[args.depth * kPanelWidth]));
  for (int64_t row = 0; row < row_count; row += kLanes) {
    const int64_t height = std::min<int64_t>(kLanes, row_count - row);
    Bits sums[kLanes] = {}, scales{};
#pragma GCC unroll 16
    for (int r = 0; r < kLanes; ++r) {
      const uint32_t* const a = args.a + (row + std::min<int64_t>(r, height - 1)) * args.a_stride;
      for (int64_t k = 0; k < padded_depth; k += kLanes) {
        sums[r] = Int16::dot(sums[r], load(a + k), load(token.data() + k));
      }
      scales[r] = a[args.depth];
    }
    transpose_lanes(sums);
    for (int r = 1; r < kLanes; ++r) sums[0] += sums[r];
    const Vec results =
        multiply_add(__builtin_convertvector(bit_cast<Vector<int32_t>>(sums[0]), Vec),
                     bit_cast<Vec>(scales) * token_scale, args.bias ? load_partial(args.bias + row, height) : Vec{});
    for (int r = 0; r < height; ++r) store(args.c + (row + r) * args.c_stride, splat(results[r]));
  }
}

// Computes `row_count` rows of c for the first `token_count` tokens of the panel, rounded up to full vectors.
template <class Format, Layout kLayout>
void multiply_panel(const MatmulArgs<Format>& args, int64_t row_count, int64_t token_count) {
  if constexpr (kLayout == Layout::kWeights && std::is_base_of_v<Int16, Format>) {
    if (token_count == 1) return multiply_single_token(args, row_count);
  }
  const int vector_count = ceil_div(token_count, kLanes);
  // Uses tiles of nearly equal height, because a short tile has too few accumulators to hide the multiply-add latency.
  const int64_t tile_count = ceil_div(row_count, kTileHeight<Format>);
  const int64_t base_height = row_count / tile_count;
  const int64_t taller_tile_count = row_count % tile_count;
  if (taller_tile_count) dispatch_tiles<Format, kLayout>(args, base_height + 1, vector_count, 0, taller_tile_count);
  dispatch_tiles<Format, kLayout>(args, base_height, vector_count, taller_tile_count * (base_height + 1),
                                  tile_count - taller_tile_count);
}

}  // namespace t2sfast::T2SFAST_ISA
