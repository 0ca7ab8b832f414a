// These functions return None for tensors that the kernel does not support, and the caller then falls back to Python.
// If the weight cache is null, the weights are packed for that call only.
#include "cpu/adaln.h"

#include <pybind11/stl.h>

#include <stdexcept>

#include "bindings/arrays.h"
#include "bindings/weight_cache.h"

namespace t2sfast {
namespace {

using py::handle;
// (first_weight, first_bias, second_weight, second_bias, head_count)
using SublayerArgs = std::tuple<py::object, py::object, py::object, py::object, int64_t>;

// Pointers to the input and output row of each token of a stack. The rows need not be contiguous.
struct TokenRows {
  int64_t width;
  std::vector<const float*> x{};
  std::vector<float*> out{};
  std::vector<int64_t> cu_seqlens{0};

  // Appends `count` tokens to the current sequence. `destination` is null if their output is not needed.
  void append_tokens(const float* source, float* destination, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      x.push_back(source + i * width), out.push_back(destination ? destination + i * width : nullptr);
    }
  }

  void end_sequence() { cu_seqlens.push_back(x.size()); }
};

const int64_t* get_checked_offsets(const TensorView& x, const IndexArray& cu_seqlens, int64_t sequence_count) {
  const int64_t* const offsets = get_checked_cu_seqlens(cu_seqlens, sequence_count);
  if (offsets[sequence_count] == x.size(0)) return offsets;
  throw std::invalid_argument("the packing's lengths must sum to the " + std::to_string(x.size(0)) + " tokens of x");
}

void run_stack(const TokenRows& rows, handle modulation, const std::vector<SublayerArgs>& sublayers, float eps,
               std::string_view precision_name, PackedWeightCache* shared_cache) {
  if (sublayers.empty()) throw UnsupportedTensorError{};
  const TensorView modulation_view(modulation);
  const int64_t sequence_count = rows.cu_seqlens.size() - 1, token_count = rows.x.size(), width = rows.width;
  const float* const modulation_data =
      modulation_view.data({modulation_view.size(0) == 1 ? 1 : sequence_count, int64_t(sublayers.size()), 3, width}, 1);
  const Precision precision = parse_precision(precision_name);
  Stack stack{rows.out.data(),
              rows.x.data(),
              modulation_data,
              modulation_view.stride(0),
              rows.cu_seqlens.data(),
              sequence_count,
              token_count,
              width,
              {},
              eps,
              precision};
  const LayerKernels& kernels = T2SFAST_DISPATCH(kLayerKernels);
  PackedWeightCache temporary_cache, &weight_cache = shared_cache ? *shared_cache : temporary_cache;
  for (const auto& [first_weight, first_bias, second_weight, second_bias, head_count] : sublayers) {
    const int64_t hidden_width = TensorView(second_weight).size(1);
    if (head_count < 0 || (head_count && hidden_width % head_count)) throw UnsupportedTensorError{};
    stack.sublayers.push_back(
        {weight_cache.get_layer(kernels, precision, first_weight, first_bias, (head_count ? 3 : 1) * hidden_width,
                                width),
         weight_cache.get_layer(kernels, precision, second_weight, second_bias, width, hidden_width), head_count});
  }
  const py::gil_scoped_release release;
  if (token_count > 0) kernels.run_stack(stack);
}

py::object adaln_stack(handle x, handle modulation, const IndexArray& cu_seqlens,
                       const std::vector<SublayerArgs>& sublayers, float eps, std::string_view precision,
                       PackedWeightCache* weight_cache) try {
  const TensorView input(x);
  const int64_t token_count = input.size(0), width = input.size(1), sequence_count = cu_seqlens.size() - 1;
  const int64_t* const offsets = get_checked_offsets(input, cu_seqlens, sequence_count);
  const OutputTensor out({token_count, width});
  TokenRows rows{width};
  rows.append_tokens(input.data({token_count, width}), out.data, token_count);
  rows.cu_seqlens.assign(offsets, offsets + sequence_count + 1);
  run_stack(rows, modulation, sublayers, eps, precision, weight_cache);
  return out.tensor;
} catch (const UnsupportedTensorError&) {
  return py::none();
}

// Sequence i is the concatenation of sequence i of `x` and sequence i of `y`. Returns the outputs for the first token
// of each sequence, and for all tokens of `y`.
py::object adaln_joint(handle x, handle y, handle modulation, const IndexArray& x_cu_seqlens,
                       const IndexArray& y_cu_seqlens, const std::vector<SublayerArgs>& sublayers, float eps,
                       std::string_view precision, PackedWeightCache* weight_cache) try {
  const TensorView x_view(x), y_view(y);
  const int64_t width = x_view.size(1), sequence_count = x_cu_seqlens.size() - 1;
  const int64_t* const x_offsets = get_checked_offsets(x_view, x_cu_seqlens, sequence_count);
  const int64_t* const y_offsets = get_checked_offsets(y_view, y_cu_seqlens, sequence_count);
  const float* const x_data = x_view.data({x_offsets[sequence_count], width});
  const float* const y_data = y_view.data({y_offsets[sequence_count], width});
  const OutputTensor x_first_out({sequence_count, width}), y_out({y_offsets[sequence_count], width});
  TokenRows rows{width};
  for (int64_t i = 0; i < sequence_count; ++i, rows.end_sequence()) {
    if (x_offsets[i] == x_offsets[i + 1]) throw UnsupportedTensorError{};
    rows.append_tokens(x_data + x_offsets[i] * width, x_first_out.data + i * width, 1);
    rows.append_tokens(x_data + (x_offsets[i] + 1) * width, nullptr, x_offsets[i + 1] - x_offsets[i] - 1);
    rows.append_tokens(y_data + y_offsets[i] * width, y_out.data + y_offsets[i] * width,
                       y_offsets[i + 1] - y_offsets[i]);
  }
  run_stack(rows, modulation, sublayers, eps, precision, weight_cache);
  return py::make_tuple(x_first_out.tensor, y_out.tensor);
} catch (const UnsupportedTensorError&) {
  return py::none();
}

// `norm` is None, or the layer norm's (weight, bias, eps).
py::object fused_linear(handle x, handle weight, handle bias,
                        const std::optional<std::tuple<py::object, py::object, float>>& norm, handle residual,
                        handle index, int activation, std::string_view precision, PackedWeightCache* shared_cache) try {
  const TensorView input(x);
  FusedLinear args{};
  args.row_count = args.token_count = input.size(0);
  args.tap_count = 1;
  args.x = input.data({args.row_count, input.size(1)});
  if (!index.is_none()) {
    const TensorView index_view(index);
    args.token_count = index_view.size(0);
    args.tap_count = index_view.size(1);
    args.index = index_view.data<int64_t>({args.token_count, args.tap_count});
  }
  const int64_t input_width = args.tap_count * input.size(1), output_width = TensorView(weight).size(0);
  if (norm) {
    const auto& [norm_weight, norm_bias, eps] = *norm;
    args.norm_weight = TensorView(norm_weight).data({input_width});
    args.norm_bias = TensorView(norm_bias).data({input_width});
    args.eps = eps;
  }
  args.activation = Activation(activation), args.precision = parse_precision(precision);
  if (args.precision == Precision::kInt8) {
    args.precision = Precision::kInt16;  // int8 is too inaccurate without a residual stream
  }
  const LayerKernels& kernels = T2SFAST_DISPATCH(kLayerKernels);
  PackedWeightCache temporary_cache, &weight_cache = shared_cache ? *shared_cache : temporary_cache;
  args.residual = get_optional_data(residual, {args.token_count, output_width});
  args.layer = weight_cache.get_layer(kernels, args.precision, weight, bias, output_width, input_width);
  const OutputTensor out({args.token_count, output_width});
  args.out = out.data;
  if (args.token_count > 0) {
    const py::gil_scoped_release release;
    kernels.run_linear(args);
  }
  return out.tensor;
} catch (const UnsupportedTensorError&) {
  return py::none();
}

const BindingRegistrar registrar([](py::module_& m) {
  py::class_<PackedWeightCache>(m, "PackedWeightCache")
      .def(py::init())
      .def("get_weights", &PackedWeightCache::get_weights);
  m.def("register_tensor_api", TensorApi::initialize);
  m.def("adaln_stack", adaln_stack);
  m.def("adaln_joint", adaln_joint);
  m.def("fused_linear", fused_linear);
});

}  // namespace
}  // namespace t2sfast
