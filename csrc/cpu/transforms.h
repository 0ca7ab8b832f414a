// The CPU kernels of the transforms. csrc/common defines the maps.
#pragma once

#include "common/transform.h"
#include "runtime/isa.h"

namespace t2sfast {

T2SFAST_DECLARE(template <class T, class Map>
                struct Transform { static void run(const TransformArgs<T>&, const Map&); };)

}  // namespace t2sfast

// Defines Transform<T, Map>::run from the preceding overloads of `run_forward` and `run_transposed`.
#define T2SFAST_DEFINE_TRANSFORM(Map)                                                   \
  template <>                                                                           \
  void Transform<float, Map>::run(const TransformArgs<float>& args, const Map& map) {   \
    args.transposed ? run_transposed(args, map) : run_forward(args, map);               \
  }                                                                                     \
  template <>                                                                           \
  void Transform<double, Map>::run(const TransformArgs<double>& args, const Map& map) { \
    args.transposed ? run_transposed(args, map) : run_forward(args, map);               \
  }
