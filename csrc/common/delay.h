// The delay embedding: image[d][c] = x[c * delay + d], or zero past the end of x.
#pragma once

#include "common/transform.h"

namespace t2sfast {

// Point t has step t / delay and phase t % delay. Its copies are image[phase + k * delay][step - k] for k <= depth.
struct Delay {
  int64_t length, delay, dimension, column_count;
  bool average;  // divide each point by its number of copies, which makes the transpose the inverse

  T2SFAST_HOST_DEVICE bool is_valid() const {
    return 0 < delay && delay <= dimension && dimension < (1 << 30) && column_count > 0 && 0 < length &&
           length <= get_capacity();
  }
  T2SFAST_HOST_DEVICE int64_t get_capacity() const { return (column_count - 1) * delay + dimension; }
  T2SFAST_HOST_DEVICE int64_t get_pixel_count() const { return dimension * column_count; }
  T2SFAST_HOST_DEVICE int64_t get_step_count() const { return (length + delay - 1) / delay; }
  T2SFAST_HOST_DEVICE int64_t get_point_index(int64_t d, int64_t column) const { return column * delay + d; }
  T2SFAST_HOST_DEVICE int64_t get_depth(int64_t phase) const { return (dimension - 1 - phase) / delay; }
  T2SFAST_HOST_DEVICE int64_t get_pixel_index(int64_t step, int64_t phase, int64_t column) const {
    return (phase + (step - column) * delay) * column_count + column;
  }
  T2SFAST_HOST_DEVICE Span get_step_columns(int64_t step, int64_t depth) const {
    return Span{step - depth, step + 1}.clamp_to(column_count);
  }
  T2SFAST_HOST_DEVICE Span get_point_columns(int64_t t) const {
    return get_step_columns(t / delay, get_depth(t % delay));
  }
};

}  // namespace t2sfast
