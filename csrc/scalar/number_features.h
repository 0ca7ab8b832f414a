// Features of the numbers in one caption. number_features.py and normalization.py in t2sfast/models/t2s are the
// references.
#pragma once

#include "scalar/position_features.h"

namespace t2sfast {

enum Role {
  kOther,
  kValue,
  kPosition,
  kFromEnd,
  kPositionPercent,
  kSpan,
  kCount,
  kCycles,
  kPeriod,
  kSize,
  kPercent,
  kRoleCount
};

constexpr int64_t kSmallIntegerCount = 64;
constexpr int64_t kWordFeatureCount = kOrderFeatureCount + 1;
constexpr int64_t kNumberFeatureCount = kRoleCount + 41;
constexpr int64_t kRowFeatureCount = 4;
constexpr int64_t kTaggerFeatureCount = kWordFeatureCount + 5;
constexpr int64_t kEncoderFeatureCount = kWordFeatureCount + kNumberFeatureCount + kRowFeatureCount;

struct Caption {
  int64_t word_count;
  const bool* is_number;
  const double* numbers;  // 0 where is_number is false

  bool has_fraction(int64_t i) const { return numbers[i] != std::floor(numbers[i]); }

  int64_t get_integer_id(int64_t i) const {
    return is_number[i] && !has_fraction(i) && numbers[i] >= 0 && numbers[i] < kSmallIntegerCount ? numbers[i] + 1 : 0;
  }

  float get_log_magnitude(int64_t i) const {
    return is_number[i] ? std::log10(std::max(std::abs(numbers[i]), 1e-4)) / 2 : 0;
  }

  float* write_word_features(int64_t i, float* out) const {
    out = encode_position_id(i, out);
    *out = float(2 * i) / word_count - 1;
    return out + 1;
  }
};

inline void write_tagger_inputs(const Caption& caption, int64_t span_length, float* out, int64_t* integer_ids) {
  for (int64_t i = 0; i < caption.word_count; ++i) {
    const double number = caption.numbers[i];
    out = caption.write_word_features(i, out);
    *out++ = caption.get_log_magnitude(i);
    for (bool flag : {(number < 0), caption.has_fraction(i), (number > span_length), (number == span_length)}) {
      *out++ = flag && caption.is_number[i];
    }
    integer_ids[i] = caption.get_integer_id(i);
  }
}

// The maximum and the minimum of a caption's numbers, per role.
struct RoleExtrema {
  RoleExtrema(const Caption& caption, const int64_t* roles) {
    maximum.fill(-INFINITY), minimum.fill(INFINITY);
    for (int64_t i = 0; i < caption.word_count; ++i) {
      maximum[roles[i]] = std::max(maximum[roles[i]], caption.numbers[i]);
      minimum[roles[i]] = std::min(minimum[roles[i]], caption.numbers[i]);
    }
  }

  std::array<double, kRoleCount> maximum, minimum;
};

struct Normalization {
  double center, scale, zero_level;
  bool has_explicit_scale;
};

// `context_range` is null, or the (low, high) range of the known values, which may be NaN.
inline Normalization compute_normalization(const RoleExtrema& extrema, const double* context_range) {
  double low = extrema.minimum[kValue], high = extrema.maximum[kValue];
  const double amplitude = std::max({extrema.maximum[kSize], -extrema.minimum[kSize], 0.});
  const bool has_explicit_scale = high >= low || amplitude > 0;
  const bool is_absolute = high >= low || extrema.maximum[kPercent] > -INFINITY;
  if (context_range) {
    low = context_range[0] < low ? context_range[0] : low, high = context_range[1] > high ? context_range[1] : high;
  }
  const double center = high >= low ? (low + high) / 2 : 0.5 * (amplitude == 0);
  const double fallback_scale = high >= low && center != 0 ? std::abs(center) / 4 : 0.5;
  const double scale = high > low ? std::max(high - low, amplitude) / 2 : amplitude > 0 ? amplitude : fallback_scale;
  return {center, scale, is_absolute || high < low ? std::clamp(-center / scale, -6., 6.) : -1, has_explicit_scale};
}

// Returns the index in the span that `number` refers to, or -1 if `role` is not positional.
inline int64_t resolve_position(double number, int64_t role, int64_t span_length) {
  if (role != kPosition && role != kFromEnd && role != kPositionPercent) return -1;
  const double point = std::nearbyint(role == kFromEnd           ? span_length - number
                                      : role == kPositionPercent ? number / 100 * (span_length - 1)
                                                                 : number - 1);
  return point > 0 ? std::min<double>(point, span_length - 1) : 0;
}

// `out` must be initialized with kNumberFeatureCount zeros.
inline void write_number_features(const Caption& caption, int64_t i, int64_t role, int64_t point,
                                  const Normalization& normalization, int64_t span_length, float* out) {
  static const auto kFrequencies = compute_frequencies<3>(-1, 1, M_PI);
  const double number = caption.numbers[i];
  const bool is_duration = role == kSpan || role == kPeriod;
  const bool is_quantity = role == kValue || role == kSize || role == kPercent;
  out[role] = 2, out += kRoleCount;
  if (is_duration) encode_relative_position(std::clamp(number / span_length, 0., 2.), out);
  if (point >= 0) encode_relative_position(float(point) / std::max<int64_t>(span_length - 1, 1), out);
  out += kRelativeFeatureCount;
  if (is_quantity) {
    const float value = std::clamp(
        role == kPercent ? number / 100 : (number - normalization.center * (role == kValue)) / normalization.scale, -4.,
        4.);
    *out = 4 * value, write_sinusoids(value, kFrequencies, out + 1);
  } else if (point < 0) {
    out[7] = caption.get_log_magnitude(i);
  }
}

// Pointers to one caption's slice of each output tensor.
struct EncoderInputs {
  float* features;  // (word_count, kEncoderFeatureCount)
  int64_t* integer_ids;
  bool* is_position;       // whether each word is a number with a positional role
  int64_t* target_tokens;  // the token that contains that position, or else the first token of the series
  float* parsed_numbers;   // event count, cycle count and period
  float* position_mask;    // (latent_count, kStride)
};

inline Normalization write_encoder_inputs(const Caption& caption, const int64_t* roles, const double* context_range,
                                          const SeriesLayout& series, int64_t latent_count, int64_t first_token,
                                          const EncoderInputs& out) {
  const RoleExtrema extrema(caption, roles);
  const Normalization normalization = compute_normalization(extrema, context_range);
  for (int i = 0; i < 3; ++i) out.parsed_numbers[i] = std::max(extrema.maximum[kCount + i], 0.);
  std::fill_n(out.features, caption.word_count * kEncoderFeatureCount, 0.f);
  std::fill_n(out.position_mask, latent_count * kStride, 0.f);
  for (int64_t i = 0; i < caption.word_count; ++i) {
    const int64_t role = roles[i], point = resolve_position(caption.numbers[i], role, series.span_length);
    float* const number_features = caption.write_word_features(i, out.features + i * kEncoderFeatureCount);
    if (caption.is_number[i]) {
      write_number_features(caption, i, role, point, normalization, series.span_length, number_features);
    }
    if (i == 0) {
      const float row_features[] = {float(normalization.zero_level) / 3, float(normalization.has_explicit_scale),
                                    std::log(float(series.span_length)) / 3 - 1.5f,
                                    float(series.length > series.span_length)};
      std::copy_n(row_features, kRowFeatureCount, number_features + kNumberFeatureCount);
    }
    out.integer_ids[i] = role == kOther || (role >= kCount && role <= kPeriod) ? caption.get_integer_id(i) : 0;
    out.is_position[i] = point >= 0, out.target_tokens[i] = first_token;
    if (point < 0) continue;
    const int64_t latent_index = series.get_latent_index(series.span_start + point);
    out.position_mask[latent_index * kStride + (series.span_start + point) % kStride] = 1;
    out.target_tokens[i] += latent_index / series.patch_size;
  }
  return normalization;
}

}  // namespace t2sfast
