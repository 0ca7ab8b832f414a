#include "cpu/adaln.h"

#include <optional>
#include <vector>

#include "cpu/adaln/fused_linear.h"
#include "cpu/adaln/sublayers.h"

namespace t2sfast::T2SFAST_ISA {
namespace {

constexpr int64_t kMaxChunkTokens = 192;

// Splits the stack into chunks at sequence boundaries. Of the boundaries that fill at least half a chunk, selects the
// one with the fewest unused lanes.
std::vector<Chunk> split_into_chunks(const Stack& stack) {
  const int64_t max_length = get_chunk_length(stack.token_count, kMaxChunkTokens), thread_count = get_thread_count();
  const bool is_tapered = thread_count > 1 && stack.token_count > 2 * thread_count * max_length;
  const int64_t* const cu_seqlens = stack.cu_seqlens;
  const Layer layer = stack.sublayers[0].first;
  std::vector<Chunk> chunks;
  for (int64_t chunk_begin = 0, chunk_end; chunk_begin < stack.sequence_count; chunk_begin = chunk_end) {
    const auto get_length = [&](int64_t end) { return cu_seqlens[end] - cu_seqlens[chunk_begin]; };
    const auto count_unused_lanes = [&](int64_t end) {
      return round_up(get_length(end), kPanelWidth) - get_length(end);
    };
    // The last chunks are shorter, to balance the load across threads.
    const int64_t tapered_length =
        round_up((stack.token_count - cu_seqlens[chunk_begin]) / (2 * thread_count), 3 * kPanelWidth);
    const int64_t limit = is_tapered ? std::min(max_length, tapered_length) : max_length;
    chunk_end = chunk_begin + 1;
    for (int64_t end = chunk_end + 1; end <= stack.sequence_count && get_length(end) <= limit; ++end) {
      if (2 * get_length(chunk_end) < limit || count_unused_lanes(end) <= count_unused_lanes(chunk_end) ||
          end == stack.sequence_count) {
        chunk_end = end;
      }
    }
    int64_t cost = 4 * layer.output_width / 3 * round_up(get_length(chunk_end), kLanes);
    for (int64_t i = chunk_begin; i < chunk_end; ++i) {
      cost += (cu_seqlens[i + 1] - cu_seqlens[i]) * (cu_seqlens[i + 1] - cu_seqlens[i]);
    }
    if (get_length(chunk_end) > 0) {
      chunks.push_back({{cu_seqlens[chunk_begin], cu_seqlens[chunk_end]}, cost * stack.width});
    }
  }
  return chunks;
}

// The tokens of `full_stack` with a non-null output, as a separate Stack.
struct OutputSubset {
  explicit OutputSubset(const Stack& full_stack) : stack(full_stack) {
    for (int64_t i = 0; i < full_stack.sequence_count; ++i) {
      for (int64_t token = full_stack.cu_seqlens[i]; token < full_stack.cu_seqlens[i + 1]; ++token) {
        if (full_stack.out[token]) token_indices.push_back(token), out.push_back(full_stack.out[token]);
      }
      cu_seqlens.push_back(token_indices.size());
    }
    stack.out = out.data(), stack.cu_seqlens = cu_seqlens.data(), stack.token_count = token_indices.size();
  }

  Span map_span(Span span) const {
    const auto get_subset_index = [&](int64_t token) {
      return std::lower_bound(token_indices.begin(), token_indices.end(), token) - token_indices.begin();
    };
    return {get_subset_index(span.begin), get_subset_index(span.end)};
  }

  Stack stack;
  std::vector<int64_t> token_indices, cu_seqlens{0};
  std::vector<float*> out;
};

template <class Format>
void run_stack(const Stack& stack) {
  const int64_t sublayer_count = stack.sublayers.size();
  const auto run_sublayer = [&](const ResidualStream& x, const ResidualStream& full_stream, int64_t i) {
    if (i + 1 < sublayer_count) x.prefetch_modulation(i + 1);
    const Linear<Format> first(stack.sublayers[i].first, stack.token_count);
    const Linear<Format> second(stack.sublayers[i].second, stack.token_count);
    stack.sublayers[i].head_count ? run_attention(x, full_stream, i, first, second) : run_mlp(x, i, first, second);
  };
  // From the last attention sublayer onward, tokens without an output are only keys and values.
  std::optional<OutputSubset> subset;
  int64_t full_sublayer_count = sublayer_count;
  if (std::count(stack.out, stack.out + stack.token_count, nullptr)) {
    subset.emplace(stack);
    while (--full_sublayer_count > 0 && !stack.sublayers[full_sublayer_count].head_count) continue;
  }

  std::vector<Chunk> chunks = split_into_chunks(stack);
  run_chunks(chunks, [&](Span tokens, ThreadGroup thread_group) {
    const ResidualStream full_stream(stack, tokens, thread_group, [&](float* panel, Span span) {
      read_panel(panel, stack.width, span.size(), [&](int64_t t) { return stack.x[span.begin + t]; });
    });
    for (int64_t i = 0; i < full_sublayer_count; ++i) run_sublayer(full_stream, full_stream, i);
    if (!subset) return full_stream.write();
    if (subset->map_span(tokens).size() == 0) return;
    const ResidualStream x(subset->stack, subset->map_span(tokens), thread_group, [&](float* panel, Span span) {
      if (span.size() < kPanelWidth) std::fill_n(panel, stack.width * kPanelWidth, 0.f);
      for (int64_t t = 0; t < span.size(); ++t) {
        const float* const column = full_stream.get_column(subset->token_indices[span.begin + t]);
        for (int64_t k = 0; k < stack.width; ++k) panel[k * kPanelWidth + t] = column[k * kPanelWidth];
      }
    });
    for (int64_t i = full_sublayer_count; i < sublayer_count; ++i) run_sublayer(x, full_stream, i);
    x.write();
  });
}

}  // namespace

const LayerKernels kLayerKernels{
    [](Layer layer, Precision precision) {
      return dispatch_format(precision, [&](auto format) {
        using Format = decltype(format);
        return layer.output_width * get_weight_stride<Format>(layer.input_width) * int64_t{sizeof(Word<Format>)};
      });
    },
    [](Layer layer, Precision precision, void* destination) {
      dispatch_format(precision, [&](auto format) { pack_layer<decltype(format)>(layer, destination); });
    },
    [](const Stack& stack) {
      dispatch_format(stack.precision, [&](auto format) { run_stack<decltype(format)>(stack); });
    },
    [](const FusedLinear& args) {
      dispatch_format(args.precision, [&](auto format) {
        using Format = decltype(format);
        if constexpr (!kIsInt8<Format>) run_linear<Format>(args);
      });
    },
};

}  // namespace t2sfast::T2SFAST_ISA
