// Softmax attention for one head of one sequence, tiled into panels of queries and blocks of keys.
#pragma once

#include <cmath>

#include "cpu/adaln/activation.h"
#include "cpu/adaln/matmul.h"
#include "cpu/adaln/quantize.h"
#include "cpu/adaln/schedule.h"
#include "runtime/scratch.h"

namespace t2sfast::T2SFAST_ISA {

constexpr int64_t kKeyBlockSize = 96;         // a block's scores, keys and values fit the L1 cache together
constexpr int64_t kMinQuantizedLength = 128;  // for shorter sequences, quantization costs more than it saves

// Returns a row stride of an odd number of cache lines, which avoids cache set conflicts along a column.
constexpr int64_t get_padded_stride(int64_t length) { return round_up(length, 16) | 16; }

// `q`, `k`, `v` and `out` are matrices with `head_width` rows and row stride `stride`. `k` and `v` have `length`
// columns.
struct AttentionHead {
  const float *q, *k, *v;
  float* out;
  int64_t head_width, length, stride;
  float* workspace;         // get_workspace_size(head_width) floats
  bool has_output_padding;  // whether one vector after the last query may be overwritten in `out`
};

// The online softmax of one vector of queries (Milakov and Gimelshein, 2018). Each row is one key, so the maximum and
// the sum need no cross-lane reduction.
struct OnlineSoftmax {
  Vec running_max = splat(-INFINITY), running_sum{};

  // Converts a column of base-2 `scores` to packed `weights`, and returns the rescale factor for earlier weights.
  template <class Format>
  T2SFAST_INLINE Vec update_softmax(float* scores, int64_t key_count, Word<Format>* weights) {
    const auto load_score = [scores](int64_t key) { return load(scores + key * kPanelWidth); };
    Vec new_max = running_max, sum{};
    int64_t key = 0;
    for (; key + 4 <= key_count; key += 4) {
      new_max = max_vector(new_max, max_vector(max_vector(load_score(key), load_score(key + 1)),
                                               max_vector(load_score(key + 2), load_score(key + 3))));
    }
    for (; key < key_count; ++key) new_max = max_vector(new_max, load_score(key));
    for (key = 0; key < key_count; ++key) {
      const Vec weight = exp2_vector<Format::kValuesPerWord == 1>(load_score(key) - new_max);
      store(scores + key * kPanelWidth, weight), sum += weight;
    }
    if constexpr (Format::kValuesPerWord > 1) {
      pack_columns<Format>(weights, kPanelWidth, scores, kPanelWidth, key_count, kLanes);
    }
    const Vec rescale_factor = exp2_vector(running_max - new_max);
    running_max = new_max, running_sum = running_sum * rescale_factor + sum;
    return rescale_factor;
  }
};

// One head's packed keys, (feature words, length), and values, (head_width, key words) per block of keys.
template <class Format>
struct KeyValueOperands {
  const Word<Format>* keys;
  int64_t key_stride;
  const Word<Format>* values;
  int64_t value_stride, block_stride;
};

constexpr int64_t get_workspace_size(int64_t head_width) { return 2 * (kKeyBlockSize + head_width + 1) * kPanelWidth; }

template <class Format>
void run_packed_attention(const AttentionHead& head, Span queries, KeyValueOperands<Format> operands) {
  const int64_t head_width = head.head_width, stride = head.stride, depth = get_word_count<Format>(head_width);
  const float score_scale = kLog2E / std::sqrt(double(head_width));
  float *const scores = head.workspace, *const sums = scores + kKeyBlockSize * kPanelWidth;
  Word<Format>* const query = reinterpret_cast<Word<Format>*>(sums + head_width * kPanelWidth);
  Word<Format>* const weights =
      Format::kValuesPerWord > 1 ? query + (head_width + 1) * kPanelWidth : reinterpret_cast<Word<Format>*>(scores);

  for (int64_t i = 0; i < queries.get_panel_count(); ++i) {
    const int64_t begin = queries.get_panel_span(i).begin, token_count = queries.get_panel_span(i).size();
    pack_columns<Format>(query, kPanelWidth, head.q + begin, stride, head_width, token_count, score_scale);
    OnlineSoftmax softmax[kTileVectors];
    for (int64_t key = 0; key < head.length; key += kKeyBlockSize) {
      const int64_t count = std::min(kKeyBlockSize, head.length - key);
      multiply_panel<Format, Layout::kColumns>(
          {operands.keys + key, operands.key_stride, query, depth, scores, kPanelWidth}, count, token_count);
      for (int64_t t = 0; t < token_count; t += kLanes) {
        const Vec rescale_factor = softmax[t / kLanes].template update_softmax<Format>(scores + t, count, weights + t);
        if (key == 0) continue;
        for (int64_t r = 0; r < head_width; ++r) {
          store(sums + r * kPanelWidth + t, load(sums + r * kPanelWidth + t) * rescale_factor);
        }
      }
      const Word<Format>* const values = operands.values + key / kKeyBlockSize * operands.block_stride;
      multiply_panel<Format, Layout::kRows>(
          {values, operands.value_stride, weights, get_word_count<Format>(count), sums, kPanelWidth, nullptr, key > 0},
          head_width, token_count);
    }
    for (int64_t t = 0; t < token_count; t += kLanes) {
      const Vec inverse_sum = 1.f / softmax[t / kLanes].running_sum;
      float* const out = head.out + begin + t;
      const int64_t count = head.has_output_padding ? kLanes : token_count - t;
      for (int64_t r = 0; r < head_width; ++r) {
        store_partial(out + r * stride, load(sums + r * kPanelWidth + t) * inverse_sum, count);
      }
    }
  }
}

template <class Format>
void run_head_attention(const AttentionHead& head, Span queries) {
  if constexpr (Format::kValuesPerWord == 1) {
    run_packed_attention<Format>(head, queries, {head.k, head.stride, head.v, head.stride, kKeyBlockSize});
  } else if (head.length < (Format::kIsScaled ? kMinQuantizedLength : 0)) {
    run_head_attention<Fp32>(head, queries);
  } else {
    // Packs each sequence separately, so that no packed word or scale depends on the next sequence.
    const int64_t key_stride = get_padded_stride(head.length);
    const int64_t value_stride = get_padded_word_count<Format>(kKeyBlockSize);
    const int64_t block_count = ceil_div(head.length, kKeyBlockSize), block_stride = head.head_width * value_stride;
    const Scratch<Word<Format>> keys(get_stored_word_count<Format>(head.head_width) * key_stride),
        values(block_count * block_stride);
    pack_columns<Format>(keys.data(), key_stride, head.k, head.stride, head.head_width, head.length);
    for (int64_t i = 0; i < block_count; ++i) {
      const Span block = Span{0, head.length}.get_slice(i, kKeyBlockSize);
      pack_rows<Format>(values.data() + i * block_stride, value_stride, head.v + block.begin, head.stride,
                        head.head_width, block.size());
    }
    run_packed_attention<Format>(head, queries, {keys.data(), key_stride, values.data(), value_stride, block_stride});
  }
}

}  // namespace t2sfast::T2SFAST_ISA
