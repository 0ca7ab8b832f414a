#include "runtime/isa.h"

#include <atomic>
#include <stdexcept>

namespace t2sfast {
namespace {

// Each instruction set is a superset of the previous one.
constexpr const char* kIsaNames[] = {"portable", "avx2", "avx512", "avx512_bf16"};

int get_best_isa_index() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl")) {
    return 1;
  }
  return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vnni") ? 3 : 2;
#else
  return 0;
#endif
}

std::atomic<int> current_isa_index{get_best_isa_index()};

}  // namespace

std::vector<std::string> get_supported_isas() {
  std::vector<std::string> names;
  for (int i = get_best_isa_index(); i >= 0; --i) names.emplace_back(kIsaNames[i]);
  return names;
}

int get_isa_index() { return current_isa_index.load(std::memory_order_relaxed); }

std::string get_isa() { return kIsaNames[get_isa_index()]; }

void set_isa(const std::string& name) {
  std::string supported_names;
  for (int i = get_best_isa_index(); i >= 0; --i) {
    if (name == kIsaNames[i]) return current_isa_index.store(i);
    supported_names += std::string(kIsaNames[i]) + (i ? ", " : "");
  }
  throw std::invalid_argument("instruction set '" + name +
                              "' is not supported by this processor; supported: " + supported_names);
}

}  // namespace t2sfast
