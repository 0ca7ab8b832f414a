#include <sys/mman.h>

#include "bindings/registry.h"

namespace t2sfast {
namespace {

// A large tensor is newly mapped memory, and its 4 KiB page faults take longer than a transform. The call is advisory:
// it has no effect on a system without huge pages.
void advise_huge_pages([[maybe_unused]] uintptr_t address, [[maybe_unused]] size_t byte_count) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePageBytes = 2 << 20;
  const uintptr_t begin = (address + kHugePageBytes - 1) & -kHugePageBytes;
  const uintptr_t end = (address + byte_count) & -kHugePageBytes;
  if (begin < end) madvise(to_pointer<void>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

const BindingRegistrar registrar([](py::module_& m) { m.def("advise_huge_pages", advise_huge_pages); });

}  // namespace
}  // namespace t2sfast
