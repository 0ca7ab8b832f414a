// Kernels for the caption encoder's inputs, which take hundreds of small ops in PyTorch. They are scalar code, compiled
// once. `layout_table` has shape (5, row_count): see SeriesLayout.
#include <cfloat>
#include <numeric>

#include "bindings/arrays.h"
#include "scalar/number_features.h"

namespace t2sfast {
namespace {

using py::handle;

// Gathers the rows `ids` of the int8 `word_table`, and scales each to a mean square of 1.
py::object embed_words(handle word_table, handle ids) {
  const int64_t vocabulary_size = TensorView(word_table).size(0);
  const int64_t width = TensorView(word_table).size(1);
  const int64_t word_count = TensorView(ids).size(0);
  const int8_t* const table_data = get_checked_data<int8_t>(word_table, {vocabulary_size, width}, "word_table");
  const int64_t* const id_data = get_checked_data<int64_t>(ids, {word_count}, "ids");
  const OutputTensor out({word_count, width});
  for_each_row(word_count, word_count * width, [=, vectors = out.data](int64_t i) {
    if (id_data[i] < 0 || id_data[i] >= vocabulary_size) {
      throw std::out_of_range("a word id is out of range for word_table");
    }
    const int8_t* const word = table_data + id_data[i] * width;
    int32_t sum_of_squares = 0;
    for (int64_t k = 0; k < width; ++k) sum_of_squares += word[k] * word[k];
    const float inverse_rms = 1 / std::sqrt(float(sum_of_squares) / width + FLT_EPSILON);
    for (int64_t k = 0; k < width; ++k) vectors[i * width + k] = word[k] * inverse_rms;
  });
  return out.tensor;
}

// The indices of SequenceUnfold, (total length, 2 * radius + 1). An index outside its sequence is clamped or, with
// `zero_padding`, replaced by the total length.
py::object build_unfold_indices(const IndexArray& cu_seqlens, int64_t radius, bool zero_padding) {
  const int64_t sequence_count = cu_seqlens.size() - 1;
  const int64_t* const offsets = get_checked_cu_seqlens(cu_seqlens, sequence_count);
  const int64_t tap_count = 2 * radius + 1;
  if (radius < 0) throw std::invalid_argument("radius must not be negative");
  const OutputTensor<int64_t> out({offsets[sequence_count], tap_count});
  for_each_row(sequence_count, offsets[sequence_count] * tap_count, [=, indices = out.data](int64_t i) {
    for (int64_t row = offsets[i]; row < offsets[i + 1]; ++row) {
      for (int64_t tap = 0; tap < tap_count; ++tap) {
        const int64_t neighbor = row + tap - radius, clamped = std::clamp(neighbor, offsets[i], offsets[i + 1] - 1);
        indices[row * tap_count + tap] = zero_padding && clamped != neighbor ? offsets[sequence_count] : clamped;
      }
    }
  });
  return out.tensor;
}

py::object compute_position_features(const IndexArray& layout_table, const IndexArray& token_cu_seqlens) {
  const int64_t row_count = layout_table.size() / 5;
  const int64_t* const layout_data = get_checked_indices(layout_table, {5, row_count}, "layout_table");
  const int64_t* const offsets = get_checked_cu_seqlens(token_cu_seqlens, row_count);
  const OutputTensor out({offsets[row_count], kPositionFeatureCount});
  for_each_row(row_count, offsets[row_count] * kPositionFeatureCount, [=, features = out.data](int64_t i) {
    write_position_features(SeriesLayout::from_table(layout_data, row_count, i), offsets[i + 1] - offsets[i],
                            features + offsets[i] * kPositionFeatureCount);
  });
  return out.tensor;
}

struct CaptionBatch {
  CaptionBatch(const IndexArray& layout_table, const IndexArray& cu_seqlens, handle is_number, handle numbers)
      : row_count(layout_table.size() / 5),
        layout_table(get_checked_indices(layout_table, {5, row_count}, "layout_table")),
        offsets(get_checked_cu_seqlens(cu_seqlens, row_count)),
        packed{offsets[row_count], get_checked_data<bool>(is_number, {offsets[row_count]}, "is_number"),
               get_checked_data<double>(numbers, {offsets[row_count]}, "numbers")} {}

  Caption operator[](int64_t i) const {
    return {offsets[i + 1] - offsets[i], packed.is_number + offsets[i], packed.numbers + offsets[i]};
  }

  const int64_t row_count, *const layout_table, *const offsets;
  const Caption packed;
};

py::tuple compute_tagger_inputs(const IndexArray& layout_table, const IndexArray& cu_seqlens, handle is_number,
                                handle numbers) {
  const CaptionBatch captions(layout_table, cu_seqlens, is_number, numbers);
  const OutputTensor features({captions.packed.word_count, kTaggerFeatureCount});
  const OutputTensor<int64_t> integer_ids({captions.packed.word_count});
  for_each_row(captions.row_count, captions.packed.word_count * kTaggerFeatureCount, [&](int64_t i) {
    const int64_t first_word = captions.offsets[i];
    const int64_t span_length = SeriesLayout::from_table(captions.layout_table, captions.row_count, i).span_length;
    write_tagger_inputs(captions[i], span_length, features.data + first_word * kTaggerFeatureCount,
                        integer_ids.data + first_word);
  });
  return py::make_tuple(features.tensor, integer_ids.tensor);
}

// Returns the tensors of EncoderInputs, followed by those of Normalization.
py::tuple compute_number_features(const IndexArray& layout_table, const IndexArray& cu_seqlens, handle is_number,
                                  handle numbers, handle roles, handle context_ranges,
                                  const IndexArray& latent_cu_seqlens, const IndexArray& token_cu_seqlens) {
  const CaptionBatch captions(layout_table, cu_seqlens, is_number, numbers);
  const int64_t row_count = captions.row_count;
  const int64_t word_count = captions.packed.word_count;
  const int64_t* const role_data = get_checked_data<int64_t>(roles, {word_count}, "roles");
  const int64_t* const latent_offsets = get_checked_cu_seqlens(latent_cu_seqlens, row_count);
  const int64_t* const token_offsets = get_checked_cu_seqlens(token_cu_seqlens, row_count);
  const double* const context_range_data =
      context_ranges.is_none() ? nullptr : get_checked_data<double>(context_ranges, {row_count, 2}, "context_ranges");
  if (std::any_of(role_data, role_data + word_count, [](int64_t role) { return role < 0 || role >= kRoleCount; })) {
    throw std::invalid_argument("a role id is out of range");
  }
  const OutputTensor features({word_count, kEncoderFeatureCount});
  const OutputTensor parsed_numbers({row_count, 3});
  const OutputTensor position_mask({latent_offsets[row_count], kStride});
  const OutputTensor<int64_t> integer_ids({word_count}), target_tokens({word_count});
  const OutputTensor<bool> is_position({word_count, 1}), has_explicit_scale({row_count});
  const OutputTensor<double> center({row_count}), scale({row_count}), zero_level({row_count});
  for_each_row(row_count, word_count * kEncoderFeatureCount, [&](int64_t i) {
    const int64_t first_word = captions.offsets[i], latent_count = latent_offsets[i + 1] - latent_offsets[i];
    const SeriesLayout series = SeriesLayout::from_table(captions.layout_table, row_count, i);
    if (!series.is_valid(latent_count)) throw std::invalid_argument("layout_table is inconsistent with cu_seqlens");
    const Normalization normalization = write_encoder_inputs(
        captions[i], role_data + first_word, context_range_data ? context_range_data + 2 * i : nullptr, series,
        latent_count, token_offsets[i],
        {features.data + first_word * kEncoderFeatureCount, integer_ids.data + first_word,
         is_position.data + first_word, target_tokens.data + first_word, parsed_numbers.data + 3 * i,
         position_mask.data + latent_offsets[i] * kStride});
    center.data[i] = normalization.center;
    scale.data[i] = normalization.scale;
    has_explicit_scale.data[i] = normalization.has_explicit_scale;
    zero_level.data[i] = normalization.zero_level;
  });
  return py::make_tuple(features.tensor, integer_ids.tensor, is_position.tensor, target_tokens.tensor,
                        parsed_numbers.tensor, position_mask.tensor, center.tensor, scale.tensor,
                        has_explicit_scale.tensor, zero_level.tensor);
}

// Returns (token_count, width). For each word with `is_position`, adds its layer-normalized row of `x` to the row
// `target_tokens[word]`.
py::object scatter_to_queries(handle x, handle is_position, handle target_tokens, int64_t token_count, float eps) {
  const int64_t word_count = TensorView(x).size(0), width = TensorView(x).size(1);
  const float* const x_data = get_checked_data(x, {word_count, width}, "x");
  const bool* const is_position_data = get_checked_data<bool>(is_position, {word_count, 1}, "is_position");
  const int64_t* const target_data = get_checked_data<int64_t>(target_tokens, {word_count}, "target_tokens");
  const OutputTensor out({token_count, width});
  std::fill_n(out.data, token_count * width, 0.f);
  for (int64_t i = 0; i < word_count; ++i) {
    if (!is_position_data[i]) continue;
    if (target_data[i] < 0 || target_data[i] >= token_count) {
      throw std::out_of_range("a target token index is out of range");
    }
    const float* const row = x_data + i * width;
    const double mean = std::accumulate(row, row + width, 0.) / width;
    const auto add_square = [=](double sum, float value) { return sum + (value - mean) * (value - mean); };
    const double inverse_std = 1 / std::sqrt(std::accumulate(row, row + width, 0., add_square) / width + eps);
    for (int64_t k = 0; k < width; ++k) out.data[target_data[i] * width + k] += (row[k] - mean) * inverse_std;
  }
  return out.tensor;
}

const BindingRegistrar registrar([](py::module_& m) {
  m.def("embed_words", embed_words);
  m.def("build_unfold_indices", build_unfold_indices);
  m.def("compute_position_features", compute_position_features);
  m.def("compute_tagger_inputs", compute_tagger_inputs);
  m.def("compute_number_features", compute_number_features);
  m.def("scatter_to_queries", scatter_to_queries);
});

}  // namespace
}  // namespace t2sfast
