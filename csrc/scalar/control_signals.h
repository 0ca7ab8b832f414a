// Computes the control signals of one row. t2sfast/models/t2s/control_signals.py is the reference.
#pragma once

#include <cfloat>

#include "scalar/position_features.h"

namespace t2sfast {

enum Signal { kPadding, kKnownMask, kKnownValue, kSine, kCosine, kRamp, kEvent, kPositionMask, kSignalCount };

struct ControlSignalInputs : SeriesLayout {
  int64_t latent_count;
  const float* periodicity;  // frequency in cycles per point, phase, chirp
  const int64_t* events;
  int64_t event_count;
  const float* position_mask;  // (latent_count, kStride)
  const float* known;          // `length` values, or null
};

// `out` has shape (latent_count, kSignalCount, kStride).
inline void write_control_signals(const ControlSignalInputs& inputs, float* out) {
  const auto get_signal = [=](int64_t latent_index, Signal signal, int64_t i) -> float& {
    return out[(latent_index * kSignalCount + signal) * kStride + i];
  };
  const auto get_fractional_part = [](float x) { return x - std::floor(x); };
  const float frequency = inputs.periodicity[0], phase = inputs.periodicity[1], chirp = inputs.periodicity[2];
  std::fill_n(out, inputs.latent_count * kSignalCount * kStride, 0.f);
  for (int64_t latent_index = 0; latent_index < inputs.latent_count; ++latent_index) {
    for (int64_t i = 0; i < kStride; ++i) {
      get_signal(latent_index, kPadding, i) = 1;
      get_signal(latent_index, kPositionMask, i) = 4 * inputs.position_mask[latent_index * kStride + i];
    }
  }
  for (int64_t point = 0; point < inputs.length; ++point) {
    const int64_t latent_index = inputs.get_latent_index(point), i = point % kStride;
    get_signal(latent_index, kPadding, i) = 0;
    if (inputs.known && !std::isnan(inputs.known[point])) {
      get_signal(latent_index, kKnownMask, i) = 1;
      get_signal(latent_index, kKnownValue, i) = std::clamp(inputs.known[point], -FLT_MAX, FLT_MAX);
    }
    if (!(frequency > 0)) continue;
    const float u = float(point - inputs.span_start) / inputs.span_length, clamped = std::clamp(u, 0.f, 1.f);
    const float cycle_phase =
        get_fractional_part(phase + frequency * inputs.span_length * (u + chirp * clamped * (clamped - 1)));
    const float angle = float(2 * M_PI) * cycle_phase;
    get_signal(latent_index, kSine, i) = std::sin(angle), get_signal(latent_index, kCosine, i) = std::cos(angle);
    get_signal(latent_index, kRamp, i) = 2 * get_fractional_part(cycle_phase + 0.5f) - 1;
  }
  for (int64_t j = 0; j < inputs.event_count; ++j) {
    if (inputs.events[j] < 0 || inputs.events[j] >= inputs.length - inputs.span_start) continue;
    const int64_t point = inputs.span_start + inputs.events[j];
    get_signal(inputs.get_latent_index(point), kEvent, point % kStride) = 4;
  }
}

}  // namespace t2sfast
