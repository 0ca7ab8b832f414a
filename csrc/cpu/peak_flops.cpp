#include "cpu/peak_flops.h"

#include "cpu/adaln/formats.h"

namespace t2sfast::T2SFAST_ISA {
namespace {

constexpr int kAccumulatorCount = kLanes == 16 ? 24 : 12;  // fills the registers, to hide the multiply-add latency

template <class Format>
int64_t run_dot_chains(int64_t iteration_count) {
  using Sum = typename Format::Sum;
  using Operand = Vector<Word<Format>>;
  volatile float opaque = 0;
  const Operand operand = bit_cast<Operand>(splat<float>(opaque));
  Sum sums[kAccumulatorCount];
  for (Sum& sum : sums) sum = bit_cast<Sum>(splat<float>(opaque));
  for (int64_t iteration = 0; iteration < iteration_count; ++iteration) {
#pragma GCC unroll 24
    for (Sum& sum : sums) sum = Format::dot(sum, bit_cast<Operand>(sum), operand);
  }
  for (Sum& sum : sums) opaque = sum[0];
  return iteration_count * kAccumulatorCount * kLanes * Format::kValuesPerWord * 2;
}

}  // namespace

int64_t run_peak_flops_loop(int64_t iteration_count, Precision precision) {
  return dispatch_format(precision, [=](auto format) { return run_dot_chains<decltype(format)>(iteration_count); });
}

}  // namespace t2sfast::T2SFAST_ISA
