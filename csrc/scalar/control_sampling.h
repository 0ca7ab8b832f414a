// Samples the control variables of one row. ControlSampler in t2sfast/models/t2s/control_signals.py is the reference,
// and defines the tables.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace t2sfast {

struct ControlTables {
  const float* factors;
  const int64_t* sources;  // 0: aperiodic; odd: a cycle count; even: a period; 3 and 4: times a parsed number
  const float* chirp_rates;
  const float* regions;  // (first, last), as fractions of the length
  int64_t periodicity_count, chirp_rate_count, max_events, region_count;
  float min_relative_probability;
};

// Samples a category by inverse CDF at `uniform`. Excludes the categories that fail `is_allowed`, and those whose
// probability is below `min_relative_probability` times the maximum.
template <class Predicate>
int64_t sample_categorical(const float* logits, int64_t count, float uniform, float min_relative_probability,
                           Predicate is_allowed) {
  std::vector<float> cumulative_weights(count);
  float max_logit = -INFINITY;
  for (int64_t i = 0; i < count; ++i) {
    max_logit = std::max(max_logit, cumulative_weights[i] = is_allowed(i) ? logits[i] : -INFINITY);
  }
  const float min_logit = max_logit + std::log(min_relative_probability) - 1;  // skips most calls of std::exp
  double total = 0;
  for (float& value : cumulative_weights) {
    const float weight = value >= min_logit ? std::exp(value - max_logit) : 0;
    value = total += weight >= min_relative_probability ? weight : 0;
  }
  return std::count_if(cumulative_weights.begin(), cumulative_weights.end() - 1,
                       [&](float value) { return value < uniform * cumulative_weights.back(); });
}

inline void sample_event_positions(const float* uniform_noise, int64_t event_count, const float* region, int64_t length,
                                   int64_t* events) {
  const float last_index = length - 1;
  const float gap_count = std::max<int64_t>(event_count - 1, 1);
  const float width = (region[1] - region[0]) * last_index;
  const float min_gap = event_count > 1 ? std::min(std::max(0.4f * width / gap_count, 3.f), last_index / gap_count) : 0;
  const float slack = width - min_gap * gap_count;
  const float first_position =
      std::max(std::min(region[0] * last_index + std::min(slack, 0.f) / 2, last_index - min_gap * gap_count), 0.f);
  std::vector<float> sorted_noise(uniform_noise, uniform_noise + event_count);
  std::sort(sorted_noise.begin(), sorted_noise.end());
  for (int64_t i = 0; i < event_count; ++i) {
    events[i] =
        std::min<int64_t>(first_position + sorted_noise[i] * std::max(slack, 0.f) + i * min_gap + 0.5f, length - 1);
  }
}

// `parsed_numbers` is the caption's (event count, cycle count, period). The output `periodicity` is
// (frequency, phase, chirp). `history_periodicity` has the same layout, or is null.
inline void sample_row_controls(const ControlTables& tables, const float* logits, const float* parsed_numbers,
                                const float* uniform_noise, int64_t length, const float* history_periodicity,
                                float* periodicity, int64_t* events) {
  const auto get_frequency = [&](int64_t i) {
    const float number = (tables.sources[i] == 3   ? parsed_numbers[1]
                          : tables.sources[i] == 4 ? parsed_numbers[2]
                                                   : 1) *
                         tables.factors[i];
    return number > 0 ? (tables.sources[i] % 2 ? number / length : 1 / number) : 0;
  };
  const auto sample_next = [&](int64_t category_count, auto is_allowed) {
    logits += category_count;
    return sample_categorical(logits - category_count, category_count, *uniform_noise++,
                              tables.min_relative_probability, is_allowed);
  };
  const auto allow_all = [](int64_t) { return true; };
  const int64_t periodicity_index = sample_next(tables.periodicity_count, [&](int64_t i) {
    return tables.sources[i] == 0 || (get_frequency(i) > 0 && get_frequency(i) <= 0.5f);
  });
  const int64_t chirp_index = sample_next(tables.chirp_rate_count, allow_all);
  int64_t event_count =
      sample_next(tables.max_events + 2, [&](int64_t i) { return i <= tables.max_events || parsed_numbers[0] > 0; });
  const int64_t region_index = sample_next(tables.region_count, allow_all);

  periodicity[0] = get_frequency(periodicity_index);
  periodicity[1] = *uniform_noise++;
  periodicity[2] = tables.chirp_rates[chirp_index];
  if (history_periodicity && history_periodicity[0] > 0 &&
      !(tables.sources[periodicity_index] >= 3 &&
        std::abs(periodicity[0] - history_periodicity[0]) > 0.1f * periodicity[0])) {
    std::copy_n(history_periodicity, 3, periodicity);
  }
  if (event_count > tables.max_events) event_count = std::min<float>(tables.max_events, parsed_numbers[0]);
  std::fill_n(events, tables.max_events, -1);
  sample_event_positions(uniform_noise, event_count, tables.regions + 2 * region_index, length, events);
}

}  // namespace t2sfast
