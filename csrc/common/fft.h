// The in-place real FFT of one frame, computed as a complex FFT of half the size.
//
// Frames are independent, so V is a vector with one frame per lane on the CPU, and a scalar on a GPU, where each thread
// has one frame. `z[j]` is sample j; samples 2m and 2m + 1 are also the real and imaginary parts of element m.
#pragma once

#include <cmath>

#include "common/transform.h"

namespace t2sfast {

// Entry j of the twiddle factor table for frames of n samples.
template <class T>
struct Twiddle {
  T cos, sin;  // of 2 pi j / n
  T window;
  int output_index;  // the index of the real part of output j of the complex FFT, for j < n / 2
};

template <class T>
T2SFAST_HOST_DEVICE Twiddle<T> compute_twiddle(int j, int n) {
  int output_index = 0;
  for (int source_bit = 1, target_bit = n / 2; target_bit > 1; source_bit *= 2, target_bit /= 2) {
    output_index += j & source_bit ? target_bit : 0;
  }
  const double angle_over_pi = 2.0 * j / n;
#ifdef __CUDA_ARCH__
  const double cos = cospi(angle_over_pi), sin = sinpi(angle_over_pi);
#else
  const double cos = std::cos(M_PI * angle_over_pi), sin = std::sin(M_PI * angle_over_pi);
#endif
  return {T(cos), T(sin), T(0.5 - 0.5 * cos), output_index};
}

template <class V>
struct Complex {
  V re, im;
};

template <class T, class V>
struct RealFft {
  using C = Complex<V>;

  const Twiddle<T>* twiddles;
  int n;
  bool normalized;  // scale the DC and Nyquist bins by 1 / n and others by 2 / n, so that run_transposed inverts

  // Calls store_bin(k, bin) for k from 0 to n / 2.
  template <class Frame, class StoreBin>
  T2SFAST_HOST_DEVICE void run_forward(Frame z, StoreBin store_bin) const {
    int block_size = n;
    for (int stride = 2; block_size >= 8; block_size /= 4, stride *= 4) run_radix4_pass<false>(z, block_size, stride);
    if (block_size == 4) run_radix2_pass(z);
    const T edge_gain = get_edge_gain(), gain = get_inner_gain();
    const C first = load_complex(z, 0);
    store_bin(0, C{(first.re + first.im) * edge_gain, V{}});
    store_bin(n / 2, C{(first.re - first.im) * edge_gain, V{}});
    for (int k = 1; k <= n / 4; ++k) {
      const Twiddle<T> twiddle = twiddles[k];
      const C a = load_complex(z, twiddle.output_index), b = load_complex(z, twiddles[n / 2 - k].output_index);
      const C even{(a.re + b.re) * gain, (a.im - b.im) * gain};
      const C odd = rotate(C{a.im + b.im, b.re - a.re}, twiddle.cos * gain, -twiddle.sin * gain);
      store_bin(k, C{even.re + odd.re, even.im + odd.im});
      store_bin(n / 2 - k, C{even.re - odd.re, odd.im - even.im});
    }
  }

  // Fills the frame `z` from the bins that load_bin(k) returns.
  template <class Frame, class LoadBin>
  T2SFAST_HOST_DEVICE void run_transposed(Frame z, LoadBin load_bin) const {
    const T edge_gain = get_edge_gain(), gain = get_inner_gain();
    const V dc_bin = load_bin(0).re * edge_gain, nyquist_bin = load_bin(n / 2).re * edge_gain;
    store_complex(z, 0, C{dc_bin + nyquist_bin, dc_bin - nyquist_bin});
    for (int k = 1; k <= n / 4; ++k) {
      const Twiddle<T> twiddle = twiddles[k];
      const C a = load_bin(k), b = load_bin(n / 2 - k);
      const C even{(a.re + b.re) * gain, (a.im - b.im) * gain};
      const C odd = rotate(C{a.re - b.re, a.im + b.im}, twiddle.cos * gain, twiddle.sin * gain);
      store_complex(z, twiddle.output_index, C{even.re - odd.im, even.im + odd.re});
      store_complex(z, twiddles[n / 2 - k].output_index, C{even.re + odd.im, odd.re - even.im});
    }
    int block_size = n, stride = 2;
    while (block_size >= 8) block_size /= 4, stride *= 4;
    if (block_size == 4) run_radix2_pass(z);
    while (block_size < n) run_radix4_pass<true>(z, block_size *= 4, stride /= 4);
  }

 private:
  // Fuses two radix-2 stages within each `block_size` samples, which halves the loads and stores.
  template <bool kTransposed, class Frame>
  T2SFAST_HOST_DEVICE void run_radix4_pass(Frame z, int block_size, int stride) const {
    const int quarter_size = block_size / 4;
    for (int j = 0; 2 * j < quarter_size; ++j) {
      const Twiddle<T> w1 = twiddles[j * stride], w2 = twiddles[2 * j * stride], w3 = twiddles[3 * j * stride];
      for (int i = 2 * j; i < n; i += block_size) {
        C a = load_complex(z, i), b = load_complex(z, i + quarter_size);
        C c = load_complex(z, i + 2 * quarter_size), d = load_complex(z, i + 3 * quarter_size);
        if constexpr (kTransposed) {
          b = rotate(b, w2.cos, w2.sin), c = rotate(c, w1.cos, w1.sin), d = rotate(d, w3.cos, w3.sin);
          apply_butterfly(a, b), apply_butterfly(c, d);
          d = C{-d.im, d.re};
          apply_butterfly(a, c), apply_butterfly(b, d);
        } else {
          apply_butterfly(a, c), apply_butterfly(b, d);
          d = C{d.im, -d.re};
          apply_butterfly(a, b), apply_butterfly(c, d);
          b = rotate(b, w2.cos, -w2.sin), c = rotate(c, w1.cos, -w1.sin), d = rotate(d, w3.cos, -w3.sin);
        }
        store_complex(z, i, a);
        store_complex(z, i + quarter_size, b);
        store_complex(z, i + 2 * quarter_size, c);
        store_complex(z, i + 3 * quarter_size, d);
      }
    }
  }

  // The remaining stage when the number of radix-2 stages is odd. It is its own transpose.
  template <class Frame>
  T2SFAST_HOST_DEVICE void run_radix2_pass(Frame z) const {
    for (int i = 0; i < n; i += 4) {
      C a = load_complex(z, i), b = load_complex(z, i + 2);
      apply_butterfly(a, b);
      store_complex(z, i, a), store_complex(z, i + 2, b);
    }
  }

  T2SFAST_HOST_DEVICE T get_edge_gain() const { return normalized ? T(1) / n : T(1); }
  // Includes the factor 1/2 from separating the spectra of the even and the odd samples.
  T2SFAST_HOST_DEVICE T get_inner_gain() const { return normalized ? T(1) / n : T(0.5); }

  template <class Frame>
  static T2SFAST_HOST_DEVICE C load_complex(Frame z, int i) {
    return {z[i], z[i + 1]};
  }
  template <class Frame>
  static T2SFAST_HOST_DEVICE void store_complex(Frame z, int i, C value) {
    z[i] = value.re;
    z[i + 1] = value.im;
  }
  static T2SFAST_HOST_DEVICE void apply_butterfly(C& a, C& b) {
    const C sum{a.re + b.re, a.im + b.im};
    b = C{a.re - b.re, a.im - b.im};
    a = sum;
  }
  static T2SFAST_HOST_DEVICE C rotate(C a, T cos, T sin) { return {a.re * cos - a.im * sin, a.im * cos + a.re * sin}; }
};

}  // namespace t2sfast
