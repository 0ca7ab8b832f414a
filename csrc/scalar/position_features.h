// The layout of a series in a batch, and positional features. t2sfast/models/t2s/batch_layout.py is the reference.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace t2sfast {

constexpr int64_t kStride = 4;  // points per frame
constexpr int64_t kRelativeFeatureCount = 33;
constexpr int64_t kOrderFeatureCount = 16;
constexpr int64_t kPositionFeatureCount = kRelativeFeatureCount + kOrderFeatureCount + 4;

// One column of the batch layout's table. The span is the interval of the series that the caption describes.
struct SeriesLayout {
  int64_t length, span_start, span_length, upsample_factor, patch_size;

  static SeriesLayout from_table(const int64_t* table, int64_t row_count, int64_t i) {
    return {table[i], table[row_count + i], table[2 * row_count + i], table[3 * row_count + i],
            table[4 * row_count + i]};
  }

  int64_t get_latent_index(int64_t point) const { return point / kStride * upsample_factor; }

  bool is_valid(int64_t latent_count) const {
    return span_start >= 0 && span_length >= 1 && span_length <= length - span_start && upsample_factor >= 1 &&
           patch_size >= 1 && get_latent_index(length - 1) < latent_count;
  }
};

// Returns `factor` times kCount powers of two, with evenly spaced exponents from `first_exponent` to `last_exponent`.
template <int kCount>
std::array<float, kCount> compute_frequencies(double first_exponent, double last_exponent, float factor) {
  std::array<float, kCount> values;
  for (int i = 0; i < kCount; ++i) {
    values[i] = factor * float(std::exp2(first_exponent + (last_exponent - first_exponent) * i / (kCount - 1)));
  }
  return values;
}

// Writes sin(x * frequency) for each frequency, then the cosines. Returns the end of the output, as the next two
// functions do.
template <size_t kCount>
float* write_sinusoids(float x, const std::array<float, kCount>& frequencies, float* out) {
  for (size_t i = 0; i < kCount; ++i) {
    const float angle = x * frequencies[i];
    out[i] = std::sin(angle), out[kCount + i] = std::cos(angle);
  }
  return out + 2 * kCount;
}

inline float* encode_relative_position(float fraction, float* out) {
  static const auto kFrequencies = compute_frequencies<16>(-1, 6, M_PI);
  out = write_sinusoids(fraction, kFrequencies, out);
  *out = std::clamp(2 * fraction - 1, -3.f, 3.f);
  return out + 1;
}

inline float* encode_position_id(int64_t position_id, float* out) {
  static const auto kFrequencies = compute_frequencies<8>(0.5, -6.5, 1);
  return write_sinusoids(position_id, kFrequencies, out);
}

// `out` has shape (token_count, kPositionFeatureCount).
inline void write_position_features(const SeriesLayout& series, int64_t token_count, float* out) {
  const float span_length = series.span_length;
  const float upsample_factor = series.upsample_factor;
  const float patch_size = series.patch_size;
  const float size_features[] = {std::log(span_length) / 3 - 1.5f,
                                 std::log(span_length * upsample_factor / patch_size) - 4, std::log(upsample_factor)};
  for (int64_t position_id = 0; position_id < token_count; ++position_id) {
    const float center =
        (position_id * patch_size + (patch_size - 1) / 2) / upsample_factor * kStride + (kStride - 1) / 2.f;
    const float fraction = (center - series.span_start) / std::max(span_length - 1, 1.f);
    out = std::copy_n(size_features, 3, encode_position_id(position_id, encode_relative_position(fraction, out)));
    *out++ = fraction < 0 || fraction > 1;
  }
}

}  // namespace t2sfast
