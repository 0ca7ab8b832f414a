// Linear resampling with aligned corners. Positions are exact fractions, so the error does not grow with the index.
#pragma once

#include "common/transform.h"

namespace t2sfast {

// The source position left + remainder / get_interval_count().
struct Tap {
  int64_t left, remainder;

  T2SFAST_HOST_DEVICE int64_t get_right_index() const { return left + (remainder != 0); }
};

// Returns exactly `left` if `weight` is 0, even if an operand is infinite.
template <class V>
T2SFAST_HOST_DEVICE V lerp(V left, V right, V weight) {
  return weight == 0 ? left : left + weight * (right - left);
}

struct Resample {
  int64_t source_length, target_length;

  T2SFAST_HOST_DEVICE bool is_valid() const {
    return source_length > 0 && target_length > 0 && source_length <= INT64_MAX / 16 / target_length;
  }
  T2SFAST_HOST_DEVICE int64_t get_last_source_index() const { return source_length - 1; }
  T2SFAST_HOST_DEVICE int64_t get_interval_count() const { return max64(target_length - 1, 1); }
  T2SFAST_HOST_DEVICE Tap get_tap(int64_t i) const {
    return {i * get_last_source_index() / get_interval_count(), i * get_last_source_index() % get_interval_count()};
  }

  // Returns get_tap(i + n) from `tap` = get_tap(i) and `increment` = get_tap(n), without a division.
  T2SFAST_HOST_DEVICE Tap advance_tap(Tap tap, Tap increment) const {
    const int64_t remainder = tap.remainder + increment.remainder, carry = remainder >= get_interval_count();
    return {tap.left + increment.left + carry, remainder - (get_interval_count() & -carry)};
  }

  template <class T, class Integer>
  T2SFAST_HOST_DEVICE T get_weight(Integer remainder) const {
    return T(remainder) / T(get_interval_count());
  }

  template <class T>
  T2SFAST_HOST_DEVICE T sample(const T* x, int64_t stride, Tap tap) const {
    return lerp(x[tap.left * stride], x[tap.get_right_index() * stride], get_weight<T>(tap.remainder));
  }

  // The range of target indices that depend on source index s.
  T2SFAST_HOST_DEVICE Span get_dependent_targets(int64_t s) const {
    if (get_last_source_index() == 0) return {0, target_length};
    return {s == 0 ? 0 : (s - 1) * get_interval_count() / get_last_source_index() + 1,
            min64(((s + 1) * get_interval_count() - 1) / get_last_source_index() + 1, target_length)};
  }

  // Returns element s of the transposed map. load_target(i) returns target point i, as a scalar or a vector.
  template <class T, class LoadTarget>
  T2SFAST_HOST_DEVICE auto apply_transposed(LoadTarget load_target, int64_t s, Span targets) const {
    decltype(load_target(0)) sum{};
    for (int64_t i = targets.begin; i < targets.end; ++i) {
      const int64_t distance = i * get_last_source_index() - s * get_interval_count();
      sum += load_target(i) * get_weight<T>(get_interval_count() - max64(distance, -distance));
    }
    return sum;
  }
};

// Packed sequences, (total length, channel_count), each resampled to its own target length.
struct PackedResample {
  const int64_t *source_cu_seqlens, *target_cu_seqlens;  // sequence_count + 1 offsets each, in device memory
  int64_t sequence_count, source_total_length, target_total_length, channel_count;

  T2SFAST_HOST_DEVICE bool is_valid() const {
    return sequence_count > 0 && source_total_length > 0 && target_total_length > 0 && channel_count > 0;
  }
  T2SFAST_HOST_DEVICE Resample operator[](int64_t i) const {
    return {source_cu_seqlens[i + 1] - source_cu_seqlens[i], target_cu_seqlens[i + 1] - target_cu_seqlens[i]};
  }

  // Returns the index of the sequence that contains `row`, for the source's or the target's `cu_seqlens`.
  T2SFAST_HOST_DEVICE int64_t find_sequence(const int64_t* cu_seqlens, int64_t row) const {
    int64_t low = 0;
    for (int64_t high = sequence_count; high - low > 1;) {
      const int64_t middle = (low + high) / 2;
      if (cu_seqlens[middle] <= row) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

}  // namespace t2sfast
