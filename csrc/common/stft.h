// The short-time Fourier transform with centered, periodic Hann windows. A spectrum has shape (2, bins, frames).
#pragma once

#include "common/delay.h"

namespace t2sfast {

constexpr int kMaxFftSize = 1024;

// With `inverse`, the transposed map is the inverse STFT. The forward map then pads with zeros instead of reflecting,
// divides the series by the sum of the squared windows, and scales the bins as an inverse FFT does.
struct Stft {
  int64_t length, n_fft, hop, frame_count;
  bool inverse;

  T2SFAST_HOST_DEVICE bool is_valid() const {
    if (n_fft < 4 || n_fft > kMaxFftSize || (n_fft & (n_fft - 1)) || hop < 1 || hop > n_fft || frame_count < 1) {
      return false;
    }
    return inverse ? 0 < length && length <= get_frame_start(frame_count - 1) + n_fft
                   : length > get_padding() && frame_count == 1 + length / hop;
  }
  T2SFAST_HOST_DEVICE int64_t get_padding() const { return n_fft / 2; }
  T2SFAST_HOST_DEVICE int64_t get_bin_count() const { return get_padding() + 1; }
  T2SFAST_HOST_DEVICE int64_t get_coefficient_count() const { return 2 * get_bin_count() * frame_count; }

  // Positions are relative to the first point of the series, so those in the left padding are negative.
  T2SFAST_HOST_DEVICE int64_t get_frame_start(int64_t frame) const { return frame * hop - get_padding(); }
  T2SFAST_HOST_DEVICE int64_t reflect_position(int64_t position) const {
    return position < 0 ? -position : position < length ? position : 2 * (length - 1) - position;
  }

  // The frames are a delay embedding of the padded series.
  T2SFAST_HOST_DEVICE Span get_covering_frames(int64_t position) const {
    return Delay{length + n_fft, hop, n_fft, frame_count, false}.get_point_columns(position + get_padding());
  }

  // The transpose of reflection padding: sums load_padded(position) over the padding positions that mirror point t.
  template <class T, class LoadPadded>
  T2SFAST_HOST_DEVICE T sum_reflections(int64_t t, LoadPadded load_padded) const {
    const int64_t distance_to_end = length - 1 - t;
    return (0 < t && t <= get_padding() ? load_padded(-t) : T(0)) +
           (0 < distance_to_end && distance_to_end <= get_padding() ? load_padded(length - 1 + distance_to_end) : T(0));
  }
};

}  // namespace t2sfast
