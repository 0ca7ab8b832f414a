// Tensor arguments and results, through DLPack's C exchange API. Reading shapes and allocating through Python would add
// 20% to the latency for one caption.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "bindings/registry.h"

namespace t2sfast {

// DLTensor, DLManagedTensorVersioned and DLPackExchangeAPI of dlpack.h, whose layouts are fixed for major version 1.
struct DLTensor {
  char* data;
  int32_t device_type, device_id, ndim;
  uint8_t type_code, type_bits;
  uint16_t type_lanes;
  const int64_t *shape, *strides;
  uint64_t byte_offset;
};

struct DLManagedTensor {
  uint32_t major, minor;
  void* context;
  void (*deleter)(DLManagedTensor*);
  uint64_t flags;
  DLTensor tensor;
};

struct DLPackExchange {
  uint32_t major, minor;
  void *previous, *allocator, *to_managed;
  int (*to_object)(DLManagedTensor*, PyObject** out);
  int (*to_dltensor)(void* object, DLTensor* out);
};

constexpr int32_t kDLCpu = 1;

template <class T>
constexpr uint8_t kDLTypeCode = std::is_same_v<T, bool> ? 6 : 2 * std::is_floating_point_v<T>;

struct TensorApi {
  static void initialize(py::type tensor_type, py::capsule exchange_api) {
    api = exchange_api.get_pointer<DLPackExchange>();
    if (api->major != 1 || !api->to_dltensor) {
      throw py::import_error("torch.Tensor lacks version 1 of the DLPack exchange API");
    }
    type = reinterpret_cast<PyTypeObject*>(tensor_type.release().ptr());
  }

  static inline PyTypeObject* type;
  static inline const DLPackExchange* api;
};

using Shape = std::initializer_list<int64_t>;

// Thrown for a tensor whose dtype, device, shape or strides a kernel does not support.
struct UnsupportedTensorError : std::invalid_argument {
  UnsupportedTensorError() : invalid_argument("expected a contiguous CPU tensor with a supported dtype and shape") {}
};

class TensorView {
 public:
  explicit TensorView(py::handle object) {
    if (!TensorApi::type || !PyObject_TypeCheck(object.ptr(), TensorApi::type)) throw UnsupportedTensorError{};
    if (TensorApi::api->to_dltensor(object.ptr(), &tensor_) != 0) PyErr_Clear(), throw UnsupportedTensorError{};
  }

  int64_t size(int axis) const { return axis < tensor_.ndim ? tensor_.shape[axis] : throw UnsupportedTensorError{}; }
  int64_t stride(int axis) const { return size(axis) > 1 ? tensor_.strides[axis] : 0; }

  // Throws unless the tensor is on the CPU, has dtype T and `shape`, and is contiguous from `first_contiguous_axis`.
  template <class T = float>
  T* data(Shape shape, int first_contiguous_axis = 0) const {
    const DLTensor& tensor = tensor_;
    if (tensor.device_type != kDLCpu || tensor.type_code != kDLTypeCode<T> || tensor.type_bits != 8 * sizeof(T)) {
      throw UnsupportedTensorError{};
    }
    if (!std::equal(shape.begin(), shape.end(), tensor.shape, tensor.shape + tensor.ndim)) {
      throw UnsupportedTensorError{};
    }
    if (std::count(shape.begin(), shape.end(), 0)) return nullptr;
    if (!tensor.data) throw UnsupportedTensorError{};
    for (int64_t axis = tensor.ndim - 1, expected_stride = 1; axis >= first_contiguous_axis;
         expected_stride *= tensor.shape[axis--]) {
      if (tensor.shape[axis] > 1 && tensor.strides[axis] != expected_stride) throw UnsupportedTensorError{};
    }
    return reinterpret_cast<T*>(tensor.data + tensor.byte_offset);
  }

 private:
  DLTensor tensor_;
};

// Returns null if `object` is None.
template <class T = float>
T* get_optional_data(py::handle object, Shape shape) {
  return object.is_none() ? nullptr : TensorView(object).data<T>(shape);
}

// For kernels without a Python fallback: the error message names the argument.
template <class T = float>
const T* get_checked_data(py::handle object, Shape shape, const char* name) try {
  return TensorView(object).data<T>(shape);
} catch (const UnsupportedTensorError&) {
  throw std::invalid_argument(std::string(name) + " has the wrong shape, dtype, device or strides");
}

// A newly allocated, uninitialized tensor with at most three axes.
template <class T = float>
struct OutputTensor {
  explicit OutputTensor(Shape shape) {
    struct Header {
      DLManagedTensor managed;
      int64_t shape[3], strides[3];
    } header{};
    std::copy(shape.begin(), shape.end(), header.shape);
    size_t byte_count = sizeof(T);
    for (size_t axis = shape.size(); axis-- > 0; byte_count *= header.shape[axis]) {
      header.strides[axis] = byte_count / sizeof(T);
    }

    constexpr size_t kCacheLineBytes = 64;
    size_t capacity = byte_count + kCacheLineBytes;
    void* const block = std::malloc(sizeof header + capacity);
    if (!block) throw std::bad_alloc();
    Header* const stored_header = new (block) Header(header);
    void* values = stored_header + 1;
    data = static_cast<T*>(std::align(kCacheLineBytes, byte_count, values, capacity));
    stored_header->managed = {1,
                              0,
                              nullptr,
                              [](DLManagedTensor* self) { std::free(self); },
                              0,
                              {static_cast<char*>(values), kDLCpu, 0, int32_t(shape.size()), kDLTypeCode<T>,
                               8 * sizeof(T), 1, stored_header->shape, stored_header->strides, 0}};
    PyObject* object;
    if (TensorApi::api->to_object(&stored_header->managed, &object) != 0) throw py::error_already_set();
    tensor = py::reinterpret_steal<py::object>(object);
  }

  py::object tensor;
  T* data;
};

}  // namespace t2sfast
