#include "runtime/scratch.h"

#include <memory>
#include <new>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace t2sfast {
namespace {

constexpr std::align_val_t kCacheLineAlignment{64};

struct AlignedDeleter {
  void operator()(void* memory) const { ::operator delete(memory, kCacheLineAlignment); }
};

struct Block {
  std::unique_ptr<void, AlignedDeleter> memory;
  size_t byte_count = 0;
};

struct ScratchStack {
  std::vector<Block> blocks;
  size_t depth = 0;
};

thread_local ScratchStack scratch_stack;

}  // namespace

void* push_scratch(size_t byte_count) {
  ScratchStack& stack = scratch_stack;
  if (stack.depth == stack.blocks.size()) stack.blocks.emplace_back();
  Block& block = stack.blocks[stack.depth];
  if (block.byte_count < byte_count) {
    block.memory.reset(::operator new(byte_count, kCacheLineAlignment));
    block.byte_count = byte_count;
  }
#ifdef __SANITIZE_ADDRESS__
  // Poisons the capacity beyond `byte_count`; otherwise a block that an earlier call enlarged would hide an overrun.
  ASAN_POISON_MEMORY_REGION(block.memory.get(), block.byte_count);
  ASAN_UNPOISON_MEMORY_REGION(block.memory.get(), byte_count);
#endif
  ++stack.depth;
  return block.memory.get();
}

void pop_scratch() { --scratch_stack.depth; }

}  // namespace t2sfast
