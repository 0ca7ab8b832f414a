#include <pybind11/stl.h>

#include "bindings/registry.h"
#include "cpu/peak_flops.h"
#include "runtime/isa.h"
#include "runtime/parallel.h"

PYBIND11_MODULE(_cpu, m) {
  using namespace t2sfast;
  m.attr("source_digest") = T2SFAST_SOURCE_DIGEST;
  m.def("get_supported_isas", get_supported_isas);
  m.def("get_isa", get_isa);
  m.def("set_isa", set_isa);
  m.def("register_thread_pool", register_thread_pool);
  m.def("get_thread_count", get_thread_count);
  m.def(
      "run_peak_flops_loop",
      [](int64_t iteration_count, std::string_view precision) {
        return T2SFAST_DISPATCH(run_peak_flops_loop)(iteration_count, parse_precision(precision));
      },
      ReleaseGil());
  for (BindingRegistrar::BindFunction bind : BindingRegistrar::get_registry()) bind(m);
}
