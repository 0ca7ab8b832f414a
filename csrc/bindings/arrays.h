// Validation of NumPy array arguments, and a parallel loop over the rows of a batch. An array carries its dtype and
// shape, so it is validated here instead of in Python.
#pragma once

#include <pybind11/numpy.h>

#include <algorithm>
#include <stdexcept>

#include "bindings/dlpack_tensor.h"
#include "runtime/parallel.h"

namespace t2sfast {

using IndexArray = py::array_t<int64_t, py::array::c_style>;

inline const int64_t* get_checked_indices(const IndexArray& array, Shape shape, const char* name) {
  if (!std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim())) {
    throw std::invalid_argument(std::string(name) + " has the wrong shape");
  }
  return array.data();
}

// Validates the cumulative sequence lengths of a packing with `row_count` sequences.
inline const int64_t* get_checked_cu_seqlens(const IndexArray& cu_seqlens, int64_t row_count) {
  const int64_t* const data = get_checked_indices(cu_seqlens, {std::max<int64_t>(row_count, 0) + 1}, "cu_seqlens");
  if (data[0] != 0 || !std::is_sorted(data, data + row_count + 1)) {
    throw std::invalid_argument("the packing's lengths must not be negative");
  }
  return data;
}

// Calls body(row) for each row. `value_count`, the total number of output values, decides whether to use threads.
template <class Body>
void for_each_row(int64_t row_count, int64_t value_count, Body body) {
  const auto run_range = [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) body(row);
  };
  if (value_count < 8192) return run_range(0, row_count);
  const py::gil_scoped_release release;
  parallel_for(row_count, 1, run_range);
}

}  // namespace t2sfast
