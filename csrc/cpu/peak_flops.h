#pragma once

#include <cstdint>

#include "runtime/isa.h"
#include "runtime/precision.h"

namespace t2sfast {

// Saturates this thread's multiply-add units for `iteration_count` iterations, and returns the operation count. The
// benchmarks time it to measure the peak throughput.
T2SFAST_DECLARE(int64_t run_peak_flops_loop(int64_t iteration_count, Precision precision);)

}  // namespace t2sfast
