// The residual stream of one chunk, which stays in panel layout throughout a stack. Each sublayer reads it through the
// modulated layer norm, and adds its gated output to it.
#pragma once

#include <algorithm>

#include "cpu/adaln.h"
#include "cpu/adaln/panels.h"
#include "runtime/scratch.h"

namespace t2sfast::T2SFAST_ISA {

inline int64_t find_sequence(const Stack& stack, int64_t token) {
  return std::upper_bound(stack.cu_seqlens, stack.cu_seqlens + stack.sequence_count, token) - stack.cu_seqlens - 1;
}

// The modulation of one vector of tokens, which may span several sequences.
struct Modulation {
  int sequence_count;
  const float* rows[kLanes];
  Vector<int32_t> preceding_lanes[kLanes];  // per sequence, a mask of the lanes before its first token

  void initialize(const Stack& stack, Span tokens) {
    sequence_count = 0;
    for (int64_t token = tokens.begin; token < tokens.end && (sequence_count == 0 || stack.modulation_stride);
         ++sequence_count) {
      const int64_t sequence = find_sequence(stack, token);
      rows[sequence_count] = stack.modulation + sequence * stack.modulation_stride;
      preceding_lanes[sequence_count] = create_lane_mask(token - tokens.begin);
      token = stack.cu_seqlens[sequence + 1];
    }
  }

  // Calls consumer(get_value), where get_value(i) returns element i of each lane's modulation.
  template <class Consumer>
  T2SFAST_INLINE void read(Consumer consumer) const {
    const auto blend = [](Vector<int32_t> mask, Vec v, float other) { return mask < 0 ? v : splat(other); };
    if (sequence_count == 1) return consumer([row = rows[0]](int64_t i) { return splat(row[i]); });
    const auto blend_two = [=, first = rows[0], second = rows[1], mask = preceding_lanes[1]](int64_t i) {
      return blend(mask, splat(first[i]), second[i]);
    };
    if (sequence_count == 2) return consumer(blend_two);
    consumer([&](int64_t i) {
      Vec v = blend_two(i);
      for (int j = 2; j < sequence_count; ++j) v = blend(preceding_lanes[j], v, rows[j][i]);
      return v;
    });
  }
};

class ResidualStream {
 public:
  // fill_panel(panel, span) must write the tokens in `span`, and zeros in the unused lanes.
  template <class FillPanel>
  ResidualStream(const Stack& stack, Span tokens, ThreadGroup thread_group, FillPanel fill_panel)
      : stack(stack),
        tokens(tokens),
        thread_group(thread_group),
        data_(tokens.get_panel_count() * stack.width * kPanelWidth),
        modulation_(tokens.get_panel_count() * kTileVectors) {
    for_each_panel([&](int64_t i) {
      const Span span = tokens.get_panel_span(i);
      fill_panel(get_panel(i), span);
      for (int v = 0; v * kLanes < span.size(); ++v) {
        get_modulation(i, v * kLanes).initialize(stack, span.get_slice(v, kLanes));
      }
    });
  }

  // The tokens of sequence i, relative to the start of the chunk.
  Span get_sequence_span(int64_t i) const {
    return {stack.cu_seqlens[i] - tokens.begin, stack.cu_seqlens[i + 1] - tokens.begin};
  }

  // The address of the first feature of `token`, which is an index into the stack.
  const float* get_column(int64_t token) const {
    return get_panel((token - tokens.begin) / kPanelWidth) + (token - tokens.begin) % kPanelWidth;
  }

  // For cheap tasks: runs on one thread up to kSmallTokenCount tokens, where a barrier would cost more than it saves.
  template <class Task>
  void for_each_panel(Task task) const {
    (tokens.size() > kSmallTokenCount ? thread_group : ThreadGroup{1}).for_each(tokens.get_panel_count(), task);
  }

  // Each sequence's contiguous range is too short for the hardware prefetcher.
  void prefetch_modulation(int64_t sublayer_index) const {
    const int64_t value_count = 3 * stack.width;
    const int64_t last_sequence = stack.modulation_stride ? find_sequence(stack, tokens.end - 1) : -1;
    for (int64_t i = find_sequence(stack, tokens.begin); i <= last_sequence; ++i) {
      const float* const values = stack.modulation + i * stack.modulation_stride + sublayer_index * value_count;
      for (int64_t k = 0; k < value_count; k += 16) __builtin_prefetch(values + k, 0, 2);
    }
  }

  // Packs norm(x) * (1 + scale) + shift for panel i.
  template <class Format>
  void pack_modulated(int64_t sublayer_index, int64_t i, Word<Format>* destination) const {
    const int64_t width = stack.width, shift_offset = 3 * sublayer_index * width, scale_offset = shift_offset + width;
    const Scratch<Vec> modulated(width);
    for (int64_t t = 0; t < tokens.get_panel_span(i).size(); t += kLanes) {
      const float* const x = get_panel(i) + t;
      get_modulation(i, t).read([=, norm = LayerNorm(x, width, stack.eps), rows = modulated.data()](auto get_value) {
        const auto compute_row = [=](int64_t k) __attribute__((always_inline)) {
          return rows[k] = multiply_add(norm(x + k * kPanelWidth), get_value(scale_offset + k) + 1.f,
                                        get_value(shift_offset + k));
        };
        pack_column<Format>(destination + t, kPanelWidth, width, compute_row, [=](int64_t k) { return rows[k]; });
      });
    }
  }

  // x += gate * update, for the range `features` of panel i.
  void add_gated(int64_t sublayer_index, int64_t i, Span features, const float* update) const {
    const int64_t gate_offset = (3 * sublayer_index + 2) * stack.width + features.begin;
    const int64_t feature_count = features.size();
    for (int64_t t = 0; t < tokens.get_panel_span(i).size(); t += kLanes) {
      get_modulation(i, t).read([=, x = get_panel(i) + features.begin * kPanelWidth + t](auto get_value) {
        for (int64_t k = 0; k < feature_count; ++k) {
          store(x + k * kPanelWidth, multiply_add(get_value(gate_offset + k), load(update + k * kPanelWidth + t),
                                                  load(x + k * kPanelWidth)));
        }
      });
    }
  }

  void write() const {
    for_each_panel([&](int64_t i) {
      const Span span = tokens.get_panel_span(i);
      write_panel(get_panel(i), stack.width, span.size(),
                  [out = stack.out + span.begin](int64_t t, int64_t k, Vec v, int64_t count) {
                    store_partial(out[t] + k, v, count);
                  });
    });
  }

  const Stack& stack;
  const Span tokens;
  const ThreadGroup thread_group;

 private:
  float* get_panel(int64_t i) const { return data_.data() + i * stack.width * kPanelWidth; }
  Modulation& get_modulation(int64_t i, int64_t t) const { return modulation_.data()[i * kTileVectors + t / kLanes]; }

  Scratch<float> data_;
  Scratch<Modulation> modulation_;
};

}  // namespace t2sfast::T2SFAST_ISA
