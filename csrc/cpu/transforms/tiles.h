// Distributes the tiles of all rows over threads, so that one long row is as parallel as many short rows.
#pragma once

#include "common/transform.h"
#include "runtime/parallel.h"

namespace t2sfast::T2SFAST_ISA {

// The consecutive tiles [begin, end) that one thread processes.
struct TileRange {
  Tiles tiles;
  int64_t begin, end;

  // Calls body(row, span) for each tile, in memory order.
  template <class Body>
  void for_each_tile(Body body) const {
    const int64_t tiles_per_row = tiles.get_count();
    int64_t row = begin / tiles_per_row, tile = begin % tiles_per_row;
    for (int64_t i = begin; i < end; ++i) {
      body(row, tiles[tile]);
      if (++tile == tiles_per_row) tile = 0, ++row;
    }
  }

  // Calls body(span, rows) once per distinct span, so that setup for a span is amortized over its rows.
  template <class Body>
  void for_each_span(Body body) const {
    const int64_t tiles_per_row = tiles.get_count();
    for (int64_t i = begin; i < min64(end, begin + tiles_per_row); ++i) {
      body(tiles[i % tiles_per_row], Span{i / tiles_per_row, (end - 1 - i % tiles_per_row) / tiles_per_row + 1});
    }
  }
};

// Calls body(tile_range) on each thread. `cycles_per_element` is an estimate that sets the grain size.
template <class Body>
void parallel_for_tiles(int64_t row_count, Tiles tiles, int64_t cycles_per_element, Body body) {
  constexpr int64_t kMinCyclesPerThread = 30000;
  const int64_t grain_size = kMinCyclesPerThread / (min64(tiles.size, tiles.extent) * cycles_per_element) + 1;
  parallel_for(row_count * tiles.get_count(), grain_size,
               [&](int64_t begin, int64_t end) { body(TileRange{tiles, begin, end}); });
}

}  // namespace t2sfast::T2SFAST_ISA
