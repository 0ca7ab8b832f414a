// Work distribution over threads. Tokens are split into chunks small enough to stay in cache throughout a stack.
#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include "cpu/adaln/matmul.h"
#include "runtime/parallel.h"

namespace t2sfast::T2SFAST_ISA {

struct Span {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
  int64_t get_panel_count() const { return ceil_div(size(), kPanelWidth); }
  Span get_slice(int64_t index, int64_t length) const {
    return {begin + index * length, std::min(end, begin + (index + 1) * length)};
  }
  Span get_panel_span(int64_t index) const { return get_slice(index, kPanelWidth); }
};

struct Chunk {
  Span tokens;
  int64_t cost;  // multiply-adds per sublayer
};

// The threads that process one chunk: either one thread, or all threads with a barrier after each stage.
struct ThreadGroup {
  int size;

  template <class Task>
  void for_each(int64_t count, Task task) const {
    parallel_for(count, size > 1 ? 1 : count, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) task(i);
    });
  }
};

// Below this number of multiply-adds, the barriers cost more than the additional threads save.
constexpr int64_t kMinParallelCost = kLanes << 16;

// Calls run_chunk(tokens, thread_group) for each chunk. The default is one thread per chunk, which needs no barriers.
// While that would leave threads idle, the most expensive remaining chunk runs on all threads instead.
template <class RunChunk>
void run_chunks(std::vector<Chunk>& chunks, RunChunk run_chunk) {
  const int thread_count = get_thread_count();
  const int64_t chunk_count = chunks.size();
  std::stable_sort(chunks.begin(), chunks.end(), [](const Chunk& a, const Chunk& b) { return a.cost > b.cost; });
  int64_t remaining_cost = 0, first_chunk = 0;
  for (const Chunk& chunk : chunks) remaining_cost += chunk.cost;
  for (; first_chunk < chunk_count && chunks[first_chunk].cost >= kMinParallelCost;
       remaining_cost -= chunks[first_chunk++].cost) {
    const int64_t remaining_count = chunk_count - first_chunk;
    const int64_t estimated_makespan = std::max(
        chunks[first_chunk].cost, ceil_div(remaining_count, thread_count) * (remaining_cost / remaining_count));
    if (estimated_makespan * thread_count <= remaining_cost + remaining_cost / 4) break;
    run_chunk(chunks[first_chunk].tokens, ThreadGroup{thread_count});
  }
  std::atomic<int64_t> next_chunk{first_chunk};
  parallel_for(chunk_count - first_chunk, 1, [&](int64_t, int64_t) {
    for (int64_t i; (i = next_chunk++) < chunk_count;) run_chunk(chunks[i].tokens, ThreadGroup{1});
  });
}

// Up to this many tokens form one chunk, and the threads partition the weight rows instead.
constexpr int64_t kSmallTokenCount = 128;

// Returns at most `max_length` tokens, and fewer if needed to give every thread a chunk.
inline int64_t get_chunk_length(int64_t token_count, int64_t max_length) {
  if (token_count <= kSmallTokenCount) return token_count;
  const int thread_count = get_thread_count();
  const int64_t chunk_count = round_up(ceil_div(token_count, max_length), thread_count);
  return std::max(2 * kPanelWidth, round_up(ceil_div(token_count, chunk_count), kPanelWidth));
}

}  // namespace t2sfast::T2SFAST_ISA
