// A linear layer, applied to panels.
#pragma once

#include <numeric>

#include "cpu/adaln.h"
#include "cpu/adaln/matmul.h"
#include "cpu/adaln/quantize.h"
#include "cpu/adaln/schedule.h"
#include "runtime/scratch.h"

namespace t2sfast::T2SFAST_ISA {

// The row stride of a layer's packed weights, in words. fp32 weights are read in place.
template <class Format>
constexpr int64_t get_weight_stride(int64_t input_width) {
  return Format::kValuesPerWord == 1 ? input_width : get_padded_word_count<Format>(input_width);
}

template <class Format>
void pack_layer(Layer layer, void* destination) {
  if constexpr (Format::kValuesPerWord > 1) {
    const int64_t stride = get_weight_stride<Format>(layer.input_width);
    parallel_for(layer.output_width, ceil_div(1 << 14, layer.input_width), [&](int64_t begin, int64_t end) {
      pack_rows<Format>(static_cast<Word<Format>*>(destination) + begin * stride, stride,
                        static_cast<const float*>(layer.weight) + begin * layer.input_width, layer.input_width,
                        end - begin, layer.input_width);
    });
  }
}

template <class Format>
class Linear {
 public:
  Linear(Layer layer, int64_t token_count)
      : layer(layer),
        panel_word_count(get_stored_word_count<Format>(layer.input_width) * kPanelWidth),
        strip_width(token_count > kSmallTokenCount ? kPanelWidth : kSmallTokenCount),
        stride_(get_weight_stride<Format>(layer.input_width)) {}

  // Computes the output features `rows` for one strip of tokens. Panel i is written to c + i * c_panel_stride, with row
  // stride `c_stride`.
  void apply(Span rows, const Word<Format>* panels, int64_t token_count, float* c, int64_t c_stride,
             int64_t c_panel_stride) const {
    const Word<Format>* const a = static_cast<const Word<Format>*>(layer.weight) + rows.begin * stride_;
    const float* const bias = layer.bias ? layer.bias + rows.begin : nullptr;
    for (int64_t i = 0; i * kPanelWidth < token_count; ++i) {
      multiply_panel<Format, Layout::kWeights>(
          {a, stride_, panels + i * panel_word_count, get_word_count<Format>(layer.input_width), c + i * c_panel_stride,
           c_stride, bias},
          rows.size(), std::min(kPanelWidth, token_count - i * kPanelWidth));
    }
  }

  // Runs the layer on `tokens`. pack_input(i, destination) packs panel i, and epilogue(i, rows, values) receives its
  // outputs with shape (rows, kPanelWidth).
  template <class PackInput, class Epilogue>
  void run(Span tokens, ThreadGroup thread_group, PackInput pack_input, Epilogue epilogue) const {
    constexpr int64_t kWeightBlockWords = 80 << 10;  // a block of weights stays in the L2 cache across strips
    const int64_t strip_count = ceil_div(tokens.size(), strip_width);
    int64_t block_count = ceil_div(layer.output_width * stride_, kWeightBlockWords);
    if (strip_count < 4 * thread_group.size) {
      block_count = round_up(block_count, thread_group.size / std::gcd<int64_t>(strip_count, thread_group.size));
    }
    const int64_t block_height = round_up(ceil_div(layer.output_width, block_count), kLanes);
    thread_group.for_each(ceil_div(layer.output_width, block_height) * strip_count, [&](int64_t task) {
      const Span rows = Span{0, layer.output_width}.get_slice(task / strip_count, block_height);
      const Span strip = tokens.get_slice(task % strip_count, strip_width);
      const int64_t first_panel = strip.begin / kPanelWidth, panel_count = strip.get_panel_count();
      const Scratch<Word<Format>> panels(panel_count * panel_word_count);
      const Scratch<float> values(panel_count * block_height * kPanelWidth);
      for (int64_t i = 0; i < panel_count; ++i) pack_input(first_panel + i, panels.data() + i * panel_word_count);
      apply(rows, panels.data(), strip.size(), values.data(), kPanelWidth, block_height * kPanelWidth);
      for (int64_t i = 0; i < panel_count; ++i) {
        epilogue(first_panel + i, rows, values.data() + i * block_height * kPanelWidth);
      }
    });
  }

  const Layer layer;
  const int64_t panel_word_count;
  const int64_t strip_width;  // tokens per pass over the weights

 private:
  const int64_t stride_;
};

}  // namespace t2sfast::T2SFAST_ISA
