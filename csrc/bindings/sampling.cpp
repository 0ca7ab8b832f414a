// Kernels for the steps before and after the denoiser, which take hundreds of small ops in PyTorch. They are scalar
// code, compiled once. `layout_table` has shape (5, row_count): see SeriesLayout.
#include <numeric>

#include "bindings/arrays.h"
#include "scalar/control_sampling.h"
#include "scalar/control_signals.h"
#include "scalar/philox.h"

namespace t2sfast {
namespace {

using py::handle;

// Returns (total length, values_per_element) random values, from one Philox stream per sequence.
py::object generate_philox(uint64_t seed, const IndexArray& row_keys, const IndexArray& sample_keys,
                           const IndexArray& cu_seqlens, int64_t values_per_element, bool is_normal) {
  const int64_t row_count = row_keys.size();
  const int64_t* const row_key_data = get_checked_indices(row_keys, {row_count}, "rows");
  const int64_t* const sample_key_data = get_checked_indices(sample_keys, {row_count}, "samples");
  const int64_t* const offsets = get_checked_cu_seqlens(cu_seqlens, row_count);
  for (int64_t i = 0; i < row_count; ++i) {
    if (row_key_data[i] < 0 || sample_key_data[i] >> 32) {
      throw std::invalid_argument("rows must be in [0, 2**63) and samples in [0, 2**32)");
    }
  }
  if (values_per_element < 0) throw std::invalid_argument("values_per_element must not be negative");
  const OutputTensor out({offsets[row_count], values_per_element});
  for_each_row(row_count, offsets[row_count] * values_per_element, [=, values = out.data](int64_t i) {
    Philox{seed, uint64_t(row_key_data[i]), uint32_t(sample_key_data[i])}.fill(
        values + offsets[i] * values_per_element, (offsets[i + 1] - offsets[i]) * values_per_element, is_normal);
  });
  return out.tensor;
}

// `uniform_noise` needs at least 5 + max_events columns; further columns are ignored.
py::tuple sample_control_variables(handle factors, handle sources, handle chirp_rates, handle regions,
                                   int64_t max_events, float min_relative_probability, handle logits,
                                   handle parsed_numbers, handle uniform_noise, const IndexArray& layout_table,
                                   handle history_periodicity) {
  const int64_t periodicity_count = TensorView(factors).size(0), chirp_rate_count = TensorView(chirp_rates).size(0);
  const int64_t region_count = TensorView(regions).size(0);
  const int64_t logit_count = periodicity_count + chirp_rate_count + max_events + 2 + region_count;
  const ControlTables tables{get_checked_data(factors, {periodicity_count}, "factors"),
                             get_checked_data<int64_t>(sources, {periodicity_count}, "sources"),
                             get_checked_data(chirp_rates, {chirp_rate_count}, "chirp_rates"),
                             get_checked_data(regions, {region_count, 2}, "regions"),
                             periodicity_count,
                             chirp_rate_count,
                             max_events,
                             region_count,
                             min_relative_probability};
  const int64_t row_count = layout_table.size() / 5;
  const int64_t* const layout_data = get_checked_indices(layout_table, {5, row_count}, "layout_table");
  const int64_t noise_width = std::max(TensorView(uniform_noise).size(1), 5 + max_events);
  const float* const logit_data = get_checked_data(logits, {row_count, logit_count}, "logits");
  const float* const number_data = get_checked_data(parsed_numbers, {row_count, 3}, "parsed_numbers");
  const float* const noise_data = get_checked_data(uniform_noise, {row_count, noise_width}, "uniform_noise");
  const float* const history_data = history_periodicity.is_none()
                                        ? nullptr
                                        : get_checked_data(history_periodicity, {row_count, 3}, "history_periodicity");
  const OutputTensor periodicity({row_count, 3});
  const OutputTensor<int64_t> events({row_count, max_events});
  for_each_row(row_count, row_count * logit_count, [&](int64_t i) {
    sample_row_controls(tables, logit_data + i * logit_count, number_data + 3 * i, noise_data + i * noise_width,
                        SeriesLayout::from_table(layout_data, row_count, i).span_length,
                        history_data ? history_data + 3 * i : nullptr, periodicity.data + 3 * i,
                        events.data + i * max_events);
  });
  return py::make_tuple(periodicity.tensor, events.tensor);
}

py::object build_control_signals(const IndexArray& layout_table, const IndexArray& latent_cu_seqlens,
                                 const IndexArray& frame_cu_seqlens, handle periodicity, handle events,
                                 handle position_mask, handle known) {
  const int64_t row_count = layout_table.size() / 5;
  const int64_t* const layout_data = get_checked_indices(layout_table, {5, row_count}, "layout_table");
  const int64_t* const latent_offsets = get_checked_cu_seqlens(latent_cu_seqlens, row_count);
  const int64_t* const frame_offsets = get_checked_cu_seqlens(frame_cu_seqlens, row_count);
  const int64_t max_events = TensorView(events).size(1);
  const int64_t* const event_data = get_checked_data<int64_t>(events, {row_count, max_events}, "events");
  const float* const periodicity_data = get_checked_data(periodicity, {row_count, 3}, "periodicity");
  const float* const mask_data = get_checked_data(position_mask, {latent_offsets[row_count], kStride}, "position_mask");
  const float* const known_data =
      known.is_none() ? nullptr : get_checked_data(known, {frame_offsets[row_count], kStride}, "known");
  const OutputTensor out({latent_offsets[row_count], kSignalCount * kStride});
  for_each_row(row_count, latent_offsets[row_count] * kSignalCount * kStride, [&](int64_t i) {
    const ControlSignalInputs inputs{SeriesLayout::from_table(layout_data, row_count, i),
                                     latent_offsets[i + 1] - latent_offsets[i],
                                     periodicity_data + 3 * i,
                                     event_data + i * max_events,
                                     max_events,
                                     mask_data + latent_offsets[i] * kStride,
                                     known_data ? known_data + frame_offsets[i] * kStride : nullptr};
    if (!inputs.is_valid(inputs.latent_count) || inputs.length > (frame_offsets[i + 1] - frame_offsets[i]) * kStride) {
      throw std::invalid_argument("layout_table is inconsistent with cu_seqlens");
    }
    write_control_signals(inputs, out.data + latent_offsets[i] * kSignalCount * kStride);
  });
  return out.tensor;
}

// Returns silu(sinusoidal embedding of `timestep` + pooled_embedding). The reference is in t2sfast/ops/conditioning.py.
py::object embed_condition(float timestep, handle pooled_embedding) {
  const int64_t row_count = TensorView(pooled_embedding).size(0);
  const int64_t half_width = TensorView(pooled_embedding).size(1) / 2;
  const int64_t width = 2 * half_width;
  const float* const x = get_checked_data(pooled_embedding, {row_count, width}, "pooled_embedding");
  std::vector<float> time_embedding(width);
  double period = 1, period_ratio = std::pow(1e4, 1. / std::max<int64_t>(half_width - 1, 1));
  for (int64_t i = 0; i < half_width; ++i, period *= period_ratio) {
    const float angle = 100 * timestep / float(period);
    time_embedding[i] = std::sin(angle), time_embedding[half_width + i] = std::cos(angle);
  }
  const OutputTensor out({row_count, width});
  for_each_row(row_count, row_count * width, [&](int64_t row) {
    for (int64_t i = 0; i < width; ++i) {
      const float sum = time_embedding[i] + x[row * width + i];
      out.data[row * width + i] = sum / (1 + std::exp(-sum));
    }
  });
  return out.tensor;
}

// t2sfast/ops/gated_skip.py is the reference.
py::object apply_gated_skip(handle out, handle noisy, handle skip_features) {
  const int64_t token_count = TensorView(out).size(0), latent_count = TensorView(noisy).size(0);
  const int64_t channel_count = std::max<int64_t>(TensorView(noisy).size(1), 1);
  const int64_t feature_count = TensorView(skip_features).size(1) / channel_count;
  const int64_t patch_size = latent_count / std::max<int64_t>(token_count, 1);
  const int64_t patch_value_count = patch_size * channel_count;
  const int64_t width = patch_value_count + channel_count + feature_count;
  const float* const out_data = get_checked_data(out, {token_count, width}, "out");
  const float* const noisy_data = get_checked_data(noisy, {token_count * patch_size, channel_count}, "noisy");
  const float* const feature_data =
      get_checked_data(skip_features, {latent_count, channel_count * feature_count}, "skip_features");
  const OutputTensor result({latent_count, channel_count});
  for_each_row(token_count, latent_count * channel_count, [=, result_data = result.data](int64_t token) {
    const float* const row = out_data + token * width;
    const float* const noisy_gates = row + patch_value_count;
    const float* const feature_gates = noisy_gates + channel_count;
    for (int64_t i = 0, index = token * patch_value_count, channel = 0; i < patch_value_count;
         ++i, ++index, channel = channel + 1 < channel_count ? channel + 1 : 0) {
      result_data[index] =
          std::inner_product(feature_gates, feature_gates + feature_count, feature_data + index * feature_count,
                             row[i] + noisy_gates[channel] * noisy_data[index]);
    }
  });
  return result.tensor;
}

// Returns center + scale * series, and (3, row_count) float64 metadata: deferred offset, scale, has_explicit_scale. If
// `exact`, or scale < min_relative_scale * |center|, the center is deferred: the caller adds it in float64.
py::tuple denormalize(handle series, const IndexArray& cu_seqlens, handle centers, handle scales,
                      handle has_explicit_scale, double min_relative_scale, bool exact) {
  const int64_t row_count = cu_seqlens.size() - 1, *const offsets = get_checked_cu_seqlens(cu_seqlens, row_count);
  const float* const x = get_checked_data(series, {offsets[row_count], kStride}, "series");
  const double* const center_data = get_checked_data<double>(centers, {row_count}, "centers");
  const double* const scale_data = get_checked_data<double>(scales, {row_count}, "scales");
  const bool* const explicit_scale_data = get_checked_data<bool>(has_explicit_scale, {row_count}, "has_explicit_scale");
  const OutputTensor out({offsets[row_count], kStride});
  const OutputTensor<double> scale_metadata({3, row_count});
  for_each_row(row_count, offsets[row_count] * kStride, [&](int64_t i) {
    const double deferred_offset =
        center_data[i] * (exact || scale_data[i] < min_relative_scale * std::abs(center_data[i]));
    const float offset = center_data[i] - deferred_offset, gain = scale_data[i];
    for (int64_t j = offsets[i] * kStride; j < offsets[i + 1] * kStride; ++j) {
      out.data[j] = offset + double(gain) * x[j];
    }
    scale_metadata.data[i] = deferred_offset;
    scale_metadata.data[row_count + i] = scale_data[i];
    scale_metadata.data[2 * row_count + i] = explicit_scale_data[i];
  });
  return py::make_tuple(out.tensor, scale_metadata.tensor);
}

const BindingRegistrar registrar([](py::module_& m) {
  m.def("generate_philox", generate_philox);
  m.def("sample_control_variables", sample_control_variables);
  m.def("build_control_signals", build_control_signals);
  m.def("embed_condition", embed_condition);
  m.def("apply_gated_skip", apply_gated_skip);
  m.def("denormalize", denormalize);
});

}  // namespace
}  // namespace t2sfast
