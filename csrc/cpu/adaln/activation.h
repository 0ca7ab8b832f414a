// exp2, GELU and SiLU: accurate to a few ULPs if kExact, and otherwise to 1e-4. NaN propagates.
#pragma once

#include "cpu/adaln/simd_math.h"

namespace t2sfast::T2SFAST_ISA {

constexpr float kLog2E = 1.4426950408889634f;

// 2^x for x <= 128. Results are clamped to at least 2^-80, which is negligible in a sum and keeps products out of the
// slow subnormal range.
template <bool kExact = true>
T2SFAST_INLINE Vec exp2_vector(Vec x) {
  x = max_vector(splat(-80.f), x);
  // Adding 1.5 * 2^23 rounds x to an integer in the low mantissa bits; adding 127 makes it a biased exponent.
  constexpr float kRoundingBias = 12582912.f + 127;
  const Vec rounded = x + kRoundingBias;
  const Vec f = x - (rounded - kRoundingBias);
  // Minimax fits of 2^f on [-1/2, 1/2].
  const Vec slope =
      kExact ? (((0.00132647291f * f + 0.00967151264f) * f + 0.0555073374f) * f + 0.240222421f) * f + 0.693146978f
             : (0.05500893f * f + 0.24221096f) * f + 0.69328293f;
  return (slope * f + 1.f) * bit_cast<Vec>(bit_cast<Bits>(rounded) << 23);
}

// The tanh approximation, using (1 + tanh(u)) / 2 = 1 / (1 + exp(-2u)).
template <bool kExact>
T2SFAST_INLINE Vec gelu(Vec x) {
  constexpr float kLinear = -2 * 0.7978845608028654 * kLog2E, kCubic = kLinear * 0.044715;
  return x / (1.f + exp2_vector<kExact>(min_vector(splat(128.f), x * (x * x * kCubic + kLinear))));
}

T2SFAST_INLINE Vec silu(Vec x) { return x / (1.f + exp2_vector(min_vector(splat(128.f), x * -kLog2E))); }

}  // namespace t2sfast::T2SFAST_ISA
