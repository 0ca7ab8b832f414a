// Thread-local scratch memory, allocated once and reused across calls.
#pragma once

#include <cstddef>
#include <cstdint>

namespace t2sfast {

void* push_scratch(size_t byte_count);
void pop_scratch();

// An uninitialized array, aligned to a cache line. For local variables only: destruction must be in LIFO order.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : data_(static_cast<T*>(push_scratch(count * sizeof(T)))) {}
  ~Scratch() { pop_scratch(); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  T* data() const { return data_; }

 private:
  T* data_;
};

}  // namespace t2sfast
