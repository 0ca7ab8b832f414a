// Stacks of sublayers, each out = x + gate * branch(norm(x) * (1 + scale) + shift), and standalone linear layers.
//
// Activations are stored transposed, one token per vector lane, and weights are the broadcast operand. A weight matrix
// therefore keeps PyTorch's row-major order, and lanes are independent outside attention.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/isa.h"
#include "runtime/precision.h"

namespace t2sfast {

struct Layer {
  const void* weight;  // (output_width, input_width): floats in fp32, otherwise the output of pack_weight
  const float* bias;   // or null
  int64_t output_width, input_width;
};

struct Sublayer {
  Layer first, second;
  int64_t head_count;  // 0 for an MLP
};

struct Stack {
  float* const* out;          // per token, `width` outputs, or null if the token is only a key and value
  const float* const* x;      // per token, `width` inputs
  const float* modulation;    // per sequence, (sublayers, 3, width): shift, scale and gate
  int64_t modulation_stride;  // between sequences; 0 if all use the same modulation
  const int64_t* cu_seqlens;  // sequence i is the tokens [cu_seqlens[i], cu_seqlens[i + 1])
  int64_t sequence_count, token_count, width;
  std::vector<Sublayer> sublayers;
  float eps;
  Precision precision;
};

enum class Activation { kNone, kRelu, kSilu };

// out = activation(layer(norm(x[index])) + residual). If `index` is null, token i is row i of `x`.
struct FusedLinear {
  float* out;            // (token_count, output_width)
  const float* x;        // (row_count, input_width / tap_count)
  const int64_t* index;  // (token_count, tap_count) or null; an out-of-range index reads zeros
  int64_t row_count, token_count, tap_count;
  const float *norm_weight, *norm_bias;  // null without a layer norm
  float eps;
  Layer layer;
  const float* residual;  // same shape as `out`, or null
  Activation activation;
  Precision precision;
};

// The kernels of one instruction set. They accept only weights packed by the same instruction set's pack_weight.
struct LayerKernels {
  int64_t (*get_packed_byte_count)(Layer, Precision);
  void (*pack_weight)(Layer, Precision, void* destination);
  void (*run_stack)(const Stack&);
  void (*run_linear)(const FusedLinear&);  // does not support int8
};

T2SFAST_DECLARE(extern const LayerKernels kLayerKernels;)

}  // namespace t2sfast
