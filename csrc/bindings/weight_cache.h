// A cache of weights, packed on first use into the operand format of one instruction set and precision.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "bindings/dlpack_tensor.h"
#include "cpu/adaln.h"

namespace t2sfast {

// The weights must not change during the lifetime of the cache. Access requires the GIL.
class PackedWeightCache {
 public:
  PackedWeightCache() = default;
  PackedWeightCache(PackedWeightCache&&) = default;

  Layer get_layer(const LayerKernels& kernels, Precision precision, py::handle weight, py::handle bias,
                  int64_t output_width, int64_t input_width) {
    if (output_width < 1 || input_width < 1) throw UnsupportedTensorError{};
    Layer layer{TensorView(weight).data({output_width, input_width}), get_optional_data(bias, {output_width}),
                output_width, input_width};
    if (precision == Precision::kFp32) return layer;
    const Key key{layer.weight, output_width, input_width, precision, &kernels};
    auto entry = entries_.find(key);
    if (entry == entries_.end()) {
      PackedWeight packed{py::reinterpret_borrow<py::object>(weight),
                          std::unique_ptr<char[]>(new char[kernels.get_packed_byte_count(layer, precision)])};
      kernels.pack_weight(layer, precision, packed.bytes.get());
      entry = entries_.emplace(key, std::move(packed)).first;
    }
    layer.weight = entry->second.bytes.get();
    return layer;
  }

  py::list get_weights() const {
    py::list weights;
    for (const auto& [key, packed] : entries_) weights.append(packed.weight);
    return weights;
  }

 private:
  using Key = std::tuple<const void*, int64_t, int64_t, Precision, const LayerKernels*>;
  struct PackedWeight {
    py::object weight;  // keeps the tensor alive, so that its address is not reused
    std::unique_ptr<char[]> bytes;
  };

  std::map<Key, PackedWeight> entries_;
};

}  // namespace t2sfast
