// Each source file in this directory registers one group of kernels with t2sfast._cpu:
// const BindingRegistrar registrar([](py::module_& m) { m.def("name", function, ReleaseGil()); });
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <vector>

namespace t2sfast {

namespace py = pybind11;
using ReleaseGil = py::call_guard<py::gil_scoped_release>;

// Python passes a validated tensor as its data address, so that the module does not link against PyTorch.
template <class T>
T* to_pointer(uintptr_t address) {
  return reinterpret_cast<T*>(address);
}

struct BindingRegistrar {
  using BindFunction = void (*)(py::module_&);

  explicit BindingRegistrar(BindFunction bind) { get_registry().push_back(bind); }

  static std::vector<BindFunction>& get_registry() {
    static std::vector<BindFunction> registry;
    return registry;
  }
};

}  // namespace t2sfast
