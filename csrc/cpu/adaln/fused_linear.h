// A standalone linear layer, whose input and output are row-major with one row per token.
#pragma once

#include <cmath>

#include "cpu/adaln/activation.h"
#include "cpu/adaln/linear.h"
#include "cpu/adaln/panels.h"

namespace t2sfast::T2SFAST_ISA {

// Gathers and normalizes the tokens of one panel.
inline void read_inputs(const FusedLinear& args, Span tokens, float* panel) {
  const int64_t channel_count = args.layer.input_width / args.tap_count;
  for (int64_t tap = 0; tap < args.tap_count; ++tap) {
    read_panel(panel + tap * channel_count * kPanelWidth, channel_count, tokens.size(), [&](int64_t t) {
      const int64_t row = args.index ? args.index[(tokens.begin + t) * args.tap_count + tap] : tokens.begin + t;
      return row >= 0 && row < args.row_count ? args.x + row * channel_count : nullptr;
    });
  }
  for (int64_t t = 0; args.norm_weight && t < tokens.size(); t += kLanes) {
    const LayerNorm norm(panel + t, args.layer.input_width, args.eps);
    for (int64_t k = 0; k < args.layer.input_width; ++k) {
      store(panel + k * kPanelWidth + t, norm(panel + k * kPanelWidth + t) * args.norm_weight[k] + args.norm_bias[k]);
    }
  }
}

inline void write_outputs(const FusedLinear& args, Span tokens, Span rows, const float* values) {
  const int64_t stride = args.layer.output_width, offset = tokens.begin * stride + rows.begin;
  const auto write = [&](auto activate) {
    write_panel(values, rows.size(), tokens.size(),
                [=, out = args.out + offset, residual = args.residual ? args.residual + offset : nullptr](
                    int64_t t, int64_t k, Vec v, int64_t count) {
                  k += t * stride;
                  store_partial(out + k, activate(residual ? v + load_partial(residual + k, count) : v), count);
                });
  };
  if (args.activation == Activation::kSilu) return write([](Vec v) { return silu(v); });
  write([lower_bound = splat(args.activation == Activation::kRelu ? 0 : -INFINITY)](Vec v) {
    return max_vector(lower_bound, v);
  });
}

template <class Format>
void run_linear(const FusedLinear& args) {
  const Span tokens{0, args.token_count};
  const bool is_parallel =
      round_up(args.token_count, kLanes) * args.layer.output_width * args.layer.input_width >= kMinParallelCost;
  Linear<Format>(args.layer, args.token_count)
      .run(
          tokens, ThreadGroup{is_parallel ? get_thread_count() : 1},
          [&](int64_t i, Word<Format>* destination) {
            if constexpr (Format::kValuesPerWord == 1) {
              read_inputs(args, tokens.get_panel_span(i), destination);
            } else {
              const Scratch<float> panel(args.layer.input_width * kPanelWidth);
              read_inputs(args, tokens.get_panel_span(i), panel.data());
              pack_columns<Format>(destination, kPanelWidth, panel.data(), kPanelWidth, args.layer.input_width,
                                   tokens.get_panel_span(i).size());
            }
          },
          [&](int64_t i, Span rows, const float* values) {
            write_outputs(args, tokens.get_panel_span(i), rows, values);
          });
}

}  // namespace t2sfast::T2SFAST_ISA
