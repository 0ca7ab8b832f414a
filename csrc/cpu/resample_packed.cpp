// Vectorized over the channels, which are the last axis.
#include <algorithm>
#include <stdexcept>

#include "common/resample.h"
#include "cpu/transforms.h"
#include "cpu/transforms/tiles.h"
#include "cpu/transforms/vectors.h"

namespace t2sfast::T2SFAST_ISA {
namespace {

void validate_cu_seqlens(const int64_t* cu_seqlens, int64_t sequence_count, int64_t total_length) {
  if (cu_seqlens[0] != 0 || cu_seqlens[sequence_count] != total_length ||
      !std::is_sorted(cu_seqlens, cu_seqlens + sequence_count + 1)) {
    throw std::invalid_argument("resample_packed: the offsets must be non-decreasing from 0 to the row count");
  }
}

// Calls body(map, out, in, span) for spans of the output sequences. Copies a sequence whose length is unchanged, and
// zero-fills one with an empty input, without calling `body`.
template <class T, class Body>
void for_each_sequence(const TransformArgs<T>& args, const PackedResample& packed, Body body) {
  validate_cu_seqlens(packed.source_cu_seqlens, packed.sequence_count, packed.source_total_length);
  validate_cu_seqlens(packed.target_cu_seqlens, packed.sequence_count, packed.target_total_length);
  const int64_t* const input_offsets = args.transposed ? packed.target_cu_seqlens : packed.source_cu_seqlens;
  const int64_t* const output_offsets = args.transposed ? packed.source_cu_seqlens : packed.target_cu_seqlens;
  const int64_t channel_count = packed.channel_count;
  parallel_for_tiles(
      1, Tiles{output_offsets[packed.sequence_count], 256}, 4 + channel_count / 2, [&](TileRange tile_range) {
        tile_range.for_each_tile([&](int64_t, Span rows) {
          for (int64_t i = packed.find_sequence(output_offsets, rows.begin); output_offsets[i] < rows.end; ++i) {
            const Resample map = packed[i];
            const Span span = Span{rows.begin - output_offsets[i], rows.end - output_offsets[i]}.clamp_to(
                output_offsets[i + 1] - output_offsets[i]);
            T* const out = args.out + output_offsets[i] * channel_count;
            const T* const in = args.in + input_offsets[i] * channel_count;
            if (map.source_length == map.target_length) {
              std::copy_n(in + span.begin * channel_count, span.size() * channel_count,
                          out + span.begin * channel_count);
            } else if (map.source_length == 0 || map.target_length == 0) {
              std::fill_n(out + span.begin * channel_count, span.size() * channel_count, T(0));
            } else {
              body(map, out, in, span);
            }
          }
        });
      });
}

template <class T>
void run_forward(const TransformArgs<T>& args, const PackedResample& packed) {
  const int64_t channel_count = packed.channel_count;
  for_each_sequence(args, packed, [channel_count](Resample map, T* __restrict out, const T* __restrict in, Span span) {
    const Tap unit_increment = map.get_tap(1);
    Tap tap = map.get_tap(span.begin);
    for (int64_t i = span.begin; i < span.end; ++i, tap = map.advance_tap(tap, unit_increment)) {
      for (int64_t c = 0; c < channel_count; ++c) out[i * channel_count + c] = map.sample(in + c, channel_count, tap);
    }
  });
}

template <class T>
void run_transposed(const TransformArgs<T>& args, const PackedResample& packed) {
  const int64_t channel_count = packed.channel_count;
  const T* const end = args.in + packed.target_total_length * channel_count;
  for_each_sequence(args, packed, [=](Resample map, T* out, const T* in, Span span) {
    for (int64_t s = span.begin; s < span.end; ++s) {
      const Span targets = map.get_dependent_targets(s);
      // Lanes beyond the last channel read the next row, and are not stored.
      write_vectorized(out + s * channel_count, channel_count, [&](int64_t c) {
        return map.apply_transposed<T>([&](int64_t i) { return load_bounded(in, i * channel_count + c, end - in); }, s,
                                       targets);
      });
    }
  });
}

}  // namespace

T2SFAST_DEFINE_TRANSFORM(PackedResample)

}  // namespace t2sfast::T2SFAST_ISA
