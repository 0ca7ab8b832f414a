// After the series is deinterleaved by phase, each line of the image is a contiguous copy of part of one phase.
#include "common/delay.h"

#include "cpu/transforms.h"
#include "cpu/transforms/tiles.h"
#include "cpu/transforms/vectors.h"
#include "runtime/scratch.h"

namespace t2sfast::T2SFAST_ISA {
namespace {

constexpr int kCommonDelay = 3;

int64_t get_steps_per_tile(const Delay& map) { return round_up(max64(4096 / map.delay, 64), 16); }

template <class T>
void run_forward(const TransformArgs<T>& args, const Delay map) {
  const Tiles tiles{map.column_count, get_steps_per_tile(map)};
  const int64_t max_depth = map.get_depth(0), pitch = min64(tiles.size, map.column_count) + max_depth;
  parallel_for_tiles(args.row_count, tiles, ceil_div(map.dimension, 2), [&](TileRange tile_range) {
    const Scratch<T> phases(map.delay * pitch + kLaneCount<T>);
    tile_range.for_each_tile([&, map](int64_t row, Span columns) {
      const T* const x = args.in + row * map.length;
      const int64_t step_count = columns.size() + max_depth;
      for (int64_t phase = 0; phase < map.delay; ++phase) {
        T* const destination = phases.data() + phase * pitch;
        const int64_t first_index = map.get_point_index(phase, columns.begin);
        int64_t i = 0;
        specialize_for<kCommonDelay>(map.delay, [&](auto delay) {
          const int64_t valid_count = min64(step_count, ceil_div(map.length - first_index, delay));
          for (; i < valid_count; ++i) destination[i] = x[first_index + i * delay];
        });
        if (map.average) {
          const int64_t depth = map.get_depth(phase);
          for (int64_t j = 0; j < i; ++j) destination[j] /= T(map.get_step_columns(columns.begin + j, depth).size());
        }
        for (; i < step_count; ++i) destination[i] = 0;
      }
      int64_t phase = 0, shift = 0;
      write_lines(args.out + row * map.get_pixel_count() + columns.begin, map.column_count, map.dimension,
                  columns.size(), [&] {
                    const T* const line = phases.data() + phase * pitch + shift;
                    if (++phase == map.delay) phase = 0, ++shift;
                    return line;
                  });
    });
  });
}

// Sums, or with `map.average` averages, the copies of one vector of steps. load_image(offset) loads from the image.
template <class T, class LoadImage>
T2SFAST_INLINE Vector<T> merge_copies(LoadImage load_image, const Delay& map, int64_t step, int64_t phase,
                                      int64_t depth) {
  using IndexVector = Vector<Index<T>>;
  int64_t offset = map.get_pixel_index(step, phase, step);
  const int64_t copy_stride = map.get_pixel_index(step, phase, step - 1) - offset;
  Vector<T> sum{}, copy_count = splat(T(depth + 1));
  if (step >= depth && step + kLaneCount<T> <= map.column_count) {
    for (int64_t k = 0; k <= depth; ++k, offset += copy_stride) sum += load_image(offset);
  } else {
    // Out-of-range lanes read adjacent lines and are masked. Columns are relative to `step`, so that they fit Index<T>.
    const Index<T> first_column = -min64(step, depth), end_column = min64(map.column_count - step, kLaneCount<T>);
    IndexVector column = get_lane_indices<T>(), count{};
    for (int64_t k = 0; k <= depth; ++k, offset += copy_stride, column -= 1) {
      const IndexVector is_valid = (column > first_column - 1) & (column < end_column);
      sum += bit_cast<Vector<T>>(bit_cast<IndexVector>(load_image(offset)) & is_valid);
      count -= is_valid;
    }
    copy_count = __builtin_convertvector(count, Vector<T>);
  }
  return map.average ? sum / copy_count : sum;
}

template <class T>
void run_transposed(const TransformArgs<T>& args, const Delay map) {
  const Tiles tiles{map.get_step_count(), get_steps_per_tile(map)};
  const int64_t pitch = round_up(min64(tiles.size, tiles.extent), kLaneCount<T>);
  parallel_for_tiles(args.row_count, tiles, ceil_div(map.dimension, 2), [&](TileRange tile_range) {
    const Scratch<T> scratch(map.delay * pitch);
    tile_range.for_each_tile([&, map](int64_t row, Span steps) {
      const T* const image = args.in + row * map.get_pixel_count();
      T* const phases = scratch.data();
      const auto merge = [=](auto load_image) {
        for (int64_t phase = 0; phase < map.delay; ++phase) {
          const int64_t depth = map.get_depth(phase);
          for (int64_t i = 0; i < steps.size(); i += kLaneCount<T>) {
            store(phases + phase * pitch + i, merge_copies<T>(load_image, map, steps.begin + i, phase, depth));
          }
        }
      };
      // Masked lanes can be out of bounds only near the end of the tensor.
      const int64_t remaining_size = (args.row_count - row) * map.get_pixel_count();
      if (map.get_pixel_count() + max64(steps.end - map.column_count, 0) + kLaneCount<T> <= remaining_size) {
        merge([=](int64_t offset) { return load(image + offset); });
      } else {
        merge([=](int64_t offset) { return load_bounded(image, offset, remaining_size); });
      }
      const Span points =
          Span{map.get_point_index(0, steps.begin), map.get_point_index(0, steps.end)}.clamp_to(map.length);
      T* __restrict const x = args.out + row * map.length + points.begin;
      specialize_for<kCommonDelay>(map.delay, [=](auto delay) {
        const int64_t full_step_count = points.size() / delay;
        for (int64_t i = 0; i < full_step_count; ++i) {
          for (int64_t phase = 0; phase < delay; ++phase) x[i * delay + phase] = phases[phase * pitch + i];
        }
        for (int64_t t = full_step_count * delay; t < points.size(); ++t) {
          x[t] = phases[(t - full_step_count * delay) * pitch + full_step_count];
        }
      });
    });
  });
}

}  // namespace

T2SFAST_DEFINE_TRANSFORM(Delay)

}  // namespace t2sfast::T2SFAST_ISA
