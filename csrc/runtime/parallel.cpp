#include "runtime/parallel.h"

#include <pthread.h>

#include <atomic>
#include <exception>
#include <stdexcept>

namespace t2sfast {
namespace {

int32_t (*torch_parallel_for)(int64_t begin, int64_t end, int64_t grain_size, RangeFunction, void*) = nullptr;
int32_t (*torch_get_num_threads)(uint32_t*) = nullptr;

struct ParallelJob {
  RangeFunction function;
  void* context;
  std::atomic<bool> has_failed{false};
  std::exception_ptr error{};
};

// Stores the first exception in `job.error`, because PyTorch's C interface would reduce it to a status code.
void run_job(int64_t begin, int64_t end, void* context) {
  ParallelJob& job = *static_cast<ParallelJob*>(context);
  try {
    job.function(begin, end, job.context);
  } catch (...) {
    if (!job.has_failed.exchange(true)) job.error = std::current_exception();
  }
}

}  // namespace

void register_thread_pool(uintptr_t parallel_for, uintptr_t get_num_threads) {
  torch_parallel_for = reinterpret_cast<decltype(torch_parallel_for)>(parallel_for);
  torch_get_num_threads = reinterpret_cast<decltype(torch_get_num_threads)>(get_num_threads);
  // A forked child inherits OpenMP's thread pool state but not its threads, so a parallel region would deadlock.
  pthread_atfork(nullptr, nullptr, [] { torch_get_num_threads = nullptr; });
}

int get_thread_count() {
  uint32_t count = 1;
  if (torch_get_num_threads) torch_get_num_threads(&count);
  return static_cast<int>(count);
}

void run_ranges(int64_t count, int64_t grain_size, RangeFunction function, void* context) {
  if (count <= 0) return;
  if (count <= grain_size || get_thread_count() == 1) return function(0, count, context);
  ParallelJob job{function, context};
  if (torch_parallel_for(0, count, grain_size, run_job, &job) != 0) {
    throw std::runtime_error("torch_parallel_for failed");
  }
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace t2sfast
