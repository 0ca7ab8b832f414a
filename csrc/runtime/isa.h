// Every source file in csrc/cpu is compiled once per instruction set, into namespace t2sfast::T2SFAST_ISA. This header
// selects one of those builds at run time.
#pragma once

#include <string>
#include <vector>

namespace t2sfast {

// The instruction sets that this processor supports, fastest first.
std::vector<std::string> get_supported_isas();
std::string get_isa();
void set_isa(const std::string& name);

// The index of the active instruction set, in the order of T2SFAST_DECLARE.
int get_isa_index();

}  // namespace t2sfast

// Within namespace t2sfast, T2SFAST_DECLARE(void kernel(const Args&);) declares a kernel for every instruction set, and
// T2SFAST_DISPATCH(kernel)(args) calls the build for the active one.
#define T2SFAST_DECLARE(...) \
  namespace portable {       \
  __VA_ARGS__                \
  }                          \
  namespace avx2 {           \
  __VA_ARGS__                \
  }                          \
  namespace avx512 {         \
  __VA_ARGS__                \
  }                          \
  namespace avx512_bf16 {    \
  __VA_ARGS__                \
  }

#ifdef __x86_64__
#define T2SFAST_DISPATCH(...)                        \
  (get_isa_index() == 3   ? avx512_bf16::__VA_ARGS__ \
   : get_isa_index() == 2 ? avx512::__VA_ARGS__      \
   : get_isa_index() == 1 ? avx2::__VA_ARGS__        \
                          : portable::__VA_ARGS__)
#else
#define T2SFAST_DISPATCH(...) portable::__VA_ARGS__
#endif
