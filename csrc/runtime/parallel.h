// The kernels run on PyTorch's thread pool, so there is one thread count and no second OpenMP runtime.
#pragma once

#include <cstdint>

namespace t2sfast {

using RangeFunction = void (*)(int64_t begin, int64_t end, void* context);

// Takes the addresses of torch_parallel_for and torch_get_num_threads, from PyTorch's stable C interface.
void register_thread_pool(uintptr_t parallel_for, uintptr_t get_num_threads);

// torch.get_num_threads(), or 1 in a forked child.
int get_thread_count();

void run_ranges(int64_t count, int64_t grain_size, RangeFunction function, void* context);

// Calls body(begin, end) on disjoint ranges that cover [0, count), at most one per thread. If count <= grain_size, it
// runs on the calling thread. An exception from `body` is rethrown on the calling thread.
template <class Body>
void parallel_for(int64_t count, int64_t grain_size, Body body) {
  run_ranges(
      count, grain_size, [](int64_t begin, int64_t end, void* context) { (*static_cast<Body*>(context))(begin, end); },
      &body);
}

}  // namespace t2sfast
