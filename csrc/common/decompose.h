// Cascaded moving averages a[k + 1] = average(a[k]), a[0] = x. Band k is a[k] - a[k + 1]; the last band is the last a.
//
// The transpose runs the cascade in reverse: b[k] = band[k] - band[k - 1] + average^T(b[k + 1]), and returns b[0]. In
// both directions a tile needs a halo of only `total_radius` points per side, so one pass over memory suffices.
#pragma once

#include "common/transform.h"

namespace t2sfast {

constexpr int kMaxWindows = 8;

// A buffer that holds a series from index `origin` onward, indexed by position in the series.
template <class T>
struct SeriesWindow {
  T* data;
  int64_t origin;

  T2SFAST_HOST_DEVICE T& operator[](int64_t t) const { return data[t - origin]; }
};

// A centered moving average with replicate padding.
struct MovingAverage {
  int64_t length, radius;

  T2SFAST_HOST_DEVICE int64_t get_window_size() const { return 2 * radius + 1; }
  T2SFAST_HOST_DEVICE Span get_window_span(int64_t t) const { return Span{t, t + 1}.expand(radius).clamp_to(length); }
  T2SFAST_HOST_DEVICE bool is_endpoint(int64_t t) const { return t == 0 || t == length - 1; }

  // The number of padding elements in the window at t, on the left and on the right.
  T2SFAST_HOST_DEVICE int64_t get_left_overhang(int64_t t) const { return max64(radius - t, 0); }
  T2SFAST_HOST_DEVICE int64_t get_right_overhang(int64_t t) const { return get_left_overhang(length - 1 - t); }

  template <class T>
  T2SFAST_HOST_DEVICE T apply(SeriesWindow<T> x, int64_t t) const {
    T total = sum_span(x, get_window_span(t));
    if (get_left_overhang(t)) total += T(get_left_overhang(t)) * x[0];
    if (get_right_overhang(t)) total += T(get_right_overhang(t)) * x[length - 1];
    return total / T(get_window_size());
  }

  // Returns element s of the transposed map applied to `y`.
  template <class T>
  T2SFAST_HOST_DEVICE T apply_transposed(SeriesWindow<T> y, int64_t s) const {
    const Span outputs = get_window_span(s);
    if (!is_endpoint(s)) return sum_span(y, outputs) / T(get_window_size());
    T total = 0;
    for (int64_t t = outputs.begin; t < outputs.end; ++t) {
      total += y[t] * T(1 + (s == 0 ? get_left_overhang(t) : 0) + (s == length - 1 ? get_right_overhang(t) : 0));
    }
    return total / T(get_window_size());
  }

 private:
  template <class T>
  static T2SFAST_HOST_DEVICE T sum_span(SeriesWindow<T> x, Span span) {
    const T* const first = &x[span.begin];
    const int count = static_cast<int>(span.size());
    T total = 0;
    for (int i = 0; i < count; ++i) total += first[i];
    return total;
  }
};

struct Decompose {
  int64_t length;
  int level_count;
  int radii[kMaxWindows];
  int64_t total_radius;  // the sum of `radii`

  T2SFAST_HOST_DEVICE bool is_valid() const { return length > 0 && level_count > 0; }
  T2SFAST_HOST_DEVICE int64_t get_output_size() const { return (level_count + 1) * length; }
  T2SFAST_HOST_DEVICE MovingAverage get_average(int level) const { return {length, radii[level]}; }

  // Returns band[level] - band[level - 1] at t, the term that one row's `bands` add to b[level].
  template <class T>
  T2SFAST_HOST_DEVICE T get_band_difference(const T* bands, int level, int64_t t) const {
    return level ? bands[level * length + t] - bands[(level - 1) * length + t] : bands[t];
  }
};

}  // namespace t2sfast
