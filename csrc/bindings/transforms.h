// The Python signatures of the transforms, shared by the CPU module and the CUDA module.
#pragma once

#include <pybind11/stl.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "bindings/registry.h"
#include "common/decompose.h"
#include "common/delay.h"
#include "common/resample.h"
#include "common/stft.h"

namespace t2sfast {

// Binds name(out, in, workspace, stream, row_count, is_float64, transposed, *parameters) to Device::run(args, map).
template <class Device, class Map, class... Parameters>
void bind_transform(py::module_& m, const char* name, Map (*create_map)(Parameters...)) {
  const auto function = [name, create_map](uintptr_t out, uintptr_t in, uintptr_t workspace, uintptr_t stream,
                                           int64_t row_count, bool is_float64, bool transposed,
                                           Parameters... parameters) {
    const Map map = create_map(parameters...);
    if (!map.is_valid()) throw std::invalid_argument(std::string(name) + ": the size arguments are inconsistent");
    const auto run = [&](auto zero) {
      using T = decltype(zero);
      Device::run(TransformArgs<T>{to_pointer<T>(out), to_pointer<T>(in), row_count, transposed,
                                   to_pointer<T>(workspace), to_pointer<void>(stream)},
                  map);
    };
    is_float64 ? run(0.0) : run(0.0f);
  };
  m.def(name, function, ReleaseGil());
}

inline Decompose create_decompose_map(int64_t length, const std::vector<int>& windows) {
  Decompose map{length, 0, {}, 0};
  for (int window : windows) {
    if (map.level_count == kMaxWindows || window < 1 || window % 2 == 0) return {};
    map.total_radius += map.radii[map.level_count++] = window / 2;
  }
  return map;
}

template <class Device>
void bind_transforms(py::module_& m) {
  bind_transform<Device>(
      m, "delay_embed", +[](int64_t length, int64_t delay, int64_t dimension, int64_t column_count, bool average) {
        return Delay{length, delay, dimension, column_count, average};
      });
  bind_transform<Device>(
      m, "stft", +[](int64_t length, int64_t n_fft, int64_t hop, int64_t frame_count, bool inverse) {
        return Stft{length, n_fft, hop, frame_count, inverse};
      });
  bind_transform<Device>(
      m, "resample",
      +[](int64_t source_length, int64_t target_length) { return Resample{source_length, target_length}; });
  bind_transform<Device>(
      m, "resample_packed",
      +[](uintptr_t source_cu_seqlens, uintptr_t target_cu_seqlens, int64_t sequence_count, int64_t source_total_length,
          int64_t target_total_length, int64_t channel_count) {
        return PackedResample{to_pointer<int64_t>(source_cu_seqlens),
                              to_pointer<int64_t>(target_cu_seqlens),
                              sequence_count,
                              source_total_length,
                              target_total_length,
                              channel_count};
      });
  bind_transform<Device>(m, "decompose", create_decompose_map);
}

}  // namespace t2sfast
