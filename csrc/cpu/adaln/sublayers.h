// The attention and MLP sublayers, on one chunk's residual stream. Token spans are relative to the start of the chunk.
#pragma once

#include <numeric>

#include "cpu/adaln/activation.h"
#include "cpu/adaln/attention.h"
#include "cpu/adaln/linear.h"
#include "cpu/adaln/residual.h"

namespace t2sfast::T2SFAST_ISA {

// Applies the output projection and the gate. Input panel i is at source + i * panel_stride, with row stride `stride`.
template <class Format>
void run_output_projection(const ResidualStream& x, int64_t sublayer_index, const Linear<Format>& linear, Span tokens,
                           const float* source, int64_t stride, int64_t panel_stride) {
  linear.run(
      tokens, x.thread_group,
      [&](int64_t i, Word<Format>* destination) {
        const float* const panel = source + (i - tokens.begin / kPanelWidth) * panel_stride;
        pack_columns<Format>(destination, kPanelWidth, panel, stride, linear.layer.input_width,
                             x.tokens.get_panel_span(i).size());
      },
      [&](int64_t i, Span rows, const float* update) { x.add_gated(sublayer_index, i, rows, update); });
}

template <class Format>
void run_mlp(const ResidualStream& x, int64_t sublayer_index, const Linear<Format>& up_projection,
             const Linear<Format>& down_projection) {
  // One thread processes one strip at a time, which stays in cache. A group uses longer slices, for fewer barriers.
  const int64_t slice_length = x.thread_group.size > 1
                                   ? std::max(up_projection.strip_width, 4 * x.thread_group.size * kPanelWidth)
                                   : up_projection.strip_width;
  const int64_t panel_stride = up_projection.layer.output_width * kPanelWidth;
  const Scratch<float> hidden(std::min(slice_length / kPanelWidth, x.tokens.get_panel_count()) * panel_stride);
  for (int64_t slice_index = 0; slice_index * slice_length < x.tokens.size(); ++slice_index) {
    const Span tokens = Span{0, x.tokens.size()}.get_slice(slice_index, slice_length);
    up_projection.run(
        tokens, x.thread_group,
        [&](int64_t i, Word<Format>* destination) { x.pack_modulated<Format>(sublayer_index, i, destination); },
        [&](int64_t i, Span rows, const float* values) {
          float* const destination =
              hidden.data() + (i - tokens.begin / kPanelWidth) * panel_stride + rows.begin * kPanelWidth;
          for (int64_t t = 0; t < x.tokens.get_panel_span(i).size(); t += kLanes) {
            for (int64_t r = 0; r < rows.size(); ++r) {
              store(destination + r * kPanelWidth + t,
                    gelu<Format::kValuesPerWord == 1>(load(values + r * kPanelWidth + t)));
            }
          }
        });
    run_output_projection(x, sublayer_index, down_projection, tokens, hidden.data(), kPanelWidth, panel_stride);
  }
}

// Updates `x`, whose tokens attend to those of `full_stream`. Both hold the same sequences, and are usually one object.
template <class Format>
void run_attention(const ResidualStream& x, const ResidualStream& full_stream, int64_t sublayer_index,
                   const Linear<Format>& qkv_projection, const Linear<Format>& out_projection) {
  const int64_t head_count = x.stack.sublayers[sublayer_index].head_count;
  const int64_t hidden_width = out_projection.layer.input_width;
  const int64_t head_width = hidden_width / head_count;
  const int64_t strip_count = ceil_div(full_stream.tokens.size(), qkv_projection.strip_width);
  const int64_t stride = get_padded_stride(full_stream.tokens.size() + kLanes);
  const int64_t first_sequence = find_sequence(x.stack, x.tokens.begin);
  const int64_t last_sequence = find_sequence(x.stack, x.tokens.end - 1);
  // The panels of `x` follow those of `full_stream` in `normalized`, unless the two are one object.
  const int64_t query_panel_offset = &x == &full_stream ? 0 : full_stream.tokens.get_panel_count();
  const int64_t panel_stride = qkv_projection.panel_word_count;
  const Scratch<Word<Format>> normalized((query_panel_offset + x.tokens.get_panel_count()) * panel_stride);
  const Scratch<float> attention_output(hidden_width * stride);
  full_stream.for_each_panel([&](int64_t i) {
    full_stream.pack_modulated<Format>(sublayer_index, i, normalized.data() + i * panel_stride);
    if (query_panel_offset && i < x.tokens.get_panel_count()) {
      x.pack_modulated<Format>(sublayer_index, i, normalized.data() + (query_panel_offset + i) * panel_stride);
    }
  });

  // Each thread processes one head at a time, which stays in cache. Only above kSmallTokenCount tokens does the group
  // parallelize each stage instead.
  const bool is_stage_parallel = x.thread_group.size > 1 && full_stream.tokens.size() > kSmallTokenCount;
  const ThreadGroup head_threads = is_stage_parallel ? ThreadGroup{1} : x.thread_group;
  const ThreadGroup stage_threads = is_stage_parallel ? x.thread_group : ThreadGroup{1};
  const int64_t heads_per_group = is_stage_parallel ? head_count : 1;
  const int64_t query_split_count = stage_threads.size / std::gcd<int64_t>(heads_per_group, stage_threads.size);
  head_threads.for_each(head_count / heads_per_group, [&](int64_t first_head) {
    const Scratch<float> qkv(heads_per_group * 3 * head_width * stride);
    const auto get_projection = [&](int64_t head, int64_t qkv_index) {
      return qkv.data() + (head * 3 + qkv_index) * head_width * stride;
    };
    stage_threads.for_each(heads_per_group * strip_count * 3, [&](int64_t task) {
      const int64_t head = task / (strip_count * 3);
      const int64_t qkv_index = task % 3;
      const int64_t row = qkv_index * hidden_width + (first_head + head) * head_width;
      const Span strip = Span{0, (qkv_index ? full_stream : x).tokens.size()}.get_slice(task / 3 % strip_count,
                                                                                        qkv_projection.strip_width);
      if (strip.size() <= 0) return;
      qkv_projection.apply(
          {row, row + head_width},
          normalized.data() + ((qkv_index ? 0 : query_panel_offset) + strip.begin / kPanelWidth) * panel_stride,
          strip.size(), get_projection(head, qkv_index) + strip.begin, stride, kPanelWidth);
    });
    stage_threads.for_each(heads_per_group * query_split_count, [&](int64_t task) {
      const int64_t head = task / query_split_count;
      const Scratch<float> workspace(get_workspace_size(head_width));
      for (int64_t sequence = first_sequence; sequence <= last_sequence; ++sequence) {
        const Span sequence_queries = x.get_sequence_span(sequence), keys = full_stream.get_sequence_span(sequence);
        const Span queries =
            sequence_queries.get_slice((task + sequence) % query_split_count,
                                       round_up(ceil_div(sequence_queries.size(), query_split_count), kPanelWidth));
        if (queries.size() <= 0) continue;
        run_head_attention<AttentionFormat<Format>>(
            {get_projection(head, 0), get_projection(head, 1) + keys.begin, get_projection(head, 2) + keys.begin,
             attention_output.data() + (first_head + head) * head_width * stride, head_width, keys.size(), stride,
             workspace.data(), query_split_count == 1},
            queries);
      }
    });
  });
  run_output_projection(x, sublayer_index, out_projection, {0, x.tokens.size()}, attention_output.data(), stride,
                        kPanelWidth);
}

}  // namespace t2sfast::T2SFAST_ISA
