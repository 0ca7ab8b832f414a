// The operand formats of a matrix multiplication. A 32-bit word holds kValuesPerWord consecutive values along the
// reduction axis. Both packing functions take kValuesPerWord vectors and multiply them by `gain`: pack_across_vectors
// combines the same lane of each vector into a word, and pack_adjacent_lanes combines consecutive lanes.
#pragma once

#include <type_traits>

#include "cpu/adaln/simd_math.h"
#include "cpu/simd.h"
#include "runtime/precision.h"

namespace t2sfast::T2SFAST_ISA {

constexpr int get_even_lane(int lane) { return 2 * lane; }

// Returns the even-indexed Elements of `a`, followed by those of `b`.
template <class Element>
T2SFAST_INLINE Bits pack_low_halves(Bits a, Bits b) {
  return bit_cast<Bits>(shuffle_lanes<get_even_lane>(bit_cast<Vector<Element>>(a), bit_cast<Vector<Element>>(b)));
}

// Adding 1.5 * 2^23 leaves round(v * gain + offset) in the low mantissa bits.
T2SFAST_INLINE Bits round_to_integer(Vec v, Vec gain, float offset = 0) {
  return bit_cast<Bits>(multiply_add(v, gain, splat(12582912.f + offset)));
}

struct Fp32 {
  using Word = float;
  using Sum = Vec;
  static constexpr int kValuesPerWord = 1;
  static constexpr bool kIsScaled = false;

  static T2SFAST_INLINE Vec dot(Vec sum, Vec a, Vec b) { return sum + a * b; }

  static T2SFAST_INLINE Vec pack_across_vectors(const Vec* v, Vec gain) { return v[0] * gain; }
};

struct Bf16 {
  using Word = uint32_t;
  using Sum = Vec;
  static constexpr int kValuesPerWord = 2;
  static constexpr bool kIsScaled = false;

#ifdef __AVX512BF16__
  static T2SFAST_INLINE Vec dot(Vec sum, Bits a, Bits b) { return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b); }

  static T2SFAST_INLINE Bits pack_adjacent_lanes(const Vec* v, Vec gain) {
    return (Bits)_mm512_cvtne2ps_pbh(v[1] * gain, v[0] * gain);
  }

  static T2SFAST_INLINE Bits pack_across_vectors(const Vec* v, Vec gain) {
    constexpr Bits kLaneIndices = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (Bits)_mm512_permutexvar_epi16((__m512i)(kLaneIndices | (kLaneIndices + 16) << 16),
                                          (__m512i)pack_adjacent_lanes(v, gain));
  }
#else
  // Emulates bf16 with the same rounding. It is slower than fp32, but gives bf16 accuracy on any processor.
  static T2SFAST_INLINE Vec dot(Vec sum, Bits a, Bits b) {
    sum += bit_cast<Vec>(a & 0xffff0000u) * bit_cast<Vec>(b & 0xffff0000u);
    return sum + bit_cast<Vec>(a << 16) * bit_cast<Vec>(b << 16);
  }

  static T2SFAST_INLINE Bits pack_adjacent_lanes(const Vec* v, Vec gain) {
    return pack_low_halves<uint16_t>(round_to_bf16(v[0] * gain), round_to_bf16(v[1] * gain));
  }

  static T2SFAST_INLINE Bits pack_across_vectors(const Vec* v, Vec gain) {
    return round_to_bf16(v[0] * gain) | round_to_bf16(v[1] * gain) << 16;
  }

 private:
  static T2SFAST_INLINE Bits round_to_bf16(Vec v) {
    const Bits bits = bit_cast<Bits>(v);
    return v == v ? (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16 : splat(0x7fc0u);
  }
#endif
};

// 16-bit integers with one float scale per reduction, stored after the last word. x86 has twice the multiplication
// throughput for int16 as for fp32, even without bf16 instructions.
struct Int16 {
  using Word = uint32_t;
  using Sum = Bits;  // signed values in an unsigned type, so that wraparound is defined
  static constexpr int kValuesPerWord = 2;
  static constexpr bool kIsScaled = true;

  // Scales a vector to an L2 norm just below 2^15. Each value then fits 16 bits and, by Cauchy-Schwarz, each dot
  // product fits 32 bits.
  static T2SFAST_INLINE Vec compute_scale(Vec sum_of_squares, Vec /*max_abs*/) {
    return sqrt_vector(sum_of_squares + 1e-30f) * (1.f / 32700);
  }

  static T2SFAST_INLINE Sum dot(Sum sum, Bits a, Bits b) {
#if defined(__AVX512VNNI__)
    sum = (Sum)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
#elif defined(__AVX512F__)
    sum += (Sum)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
    sum += (Sum)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#else
    const auto extract_high = [](Bits v) { return bit_cast<Sum>(bit_cast<Vector<int32_t>>(v) >> 16); };
    sum += extract_high(a) * extract_high(b) + extract_high(a << 16) * extract_high(b << 16);
#endif
    return sum;
  }

  static T2SFAST_INLINE Bits pack_adjacent_lanes(const Vec* v, Vec gain) {
    return pack_low_halves<uint16_t>(round_to_integer(v[0], gain), round_to_integer(v[1], gain));
  }

  static T2SFAST_INLINE Bits pack_across_vectors(const Vec* v, Vec gain) {
    return (round_to_integer(v[0], gain) & 0xffffu) | round_to_integer(v[1], gain) << 16;
  }
};

// Int16 with Winograd's inner product (1968): a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1. Each correction sum
// depends on one operand, and is stored negated after that operand's scale. Half of the multiplications become
// additions, for which AVX2 processors have more units. Intermediate sums may wrap; the result is exact.
struct WinogradInt16 : Int16 {
  // The sum of one value from each operand must fit 16 bits.
  static T2SFAST_INLINE Vec compute_scale(Vec sum_of_squares, Vec max_abs) {
    return max_vector(max_abs * (1.f / 16380), Int16::compute_scale(sum_of_squares, max_abs));
  }

  static T2SFAST_INLINE Sum accumulate_winograd_dot(Sum sum, Bits a0, Bits a1, Bits b0, Bits b1) {
    using Int16Vector = Vector<uint16_t>;
    const auto add = [](Bits a, Bits b) { return bit_cast<Bits>(bit_cast<Int16Vector>(a) + bit_cast<Int16Vector>(b)); };
    return dot(sum, add(a0, b1), add(a1, b0));
  }
};

// 8-bit integers with one scale per reduction, for weights and their input panels. Without VNNI, x86 doubles the int16
// throughput only while sums stay in 16 bits, so each half of a word has its own accumulator, which is widened after
// each block of kBlockWords words.
//
// One operand must be unsigned, so weights are stored with an offset of 128. After its scale, a panel has one row per
// block with the initial sum that cancels the offset. Intermediate sums may wrap, provided that the true sum fits.
struct Int8 {
  using Word = uint32_t;
  static constexpr int kValuesPerWord = 4;
  static constexpr bool kIsScaled = true;
  static constexpr int kBlockWords = 16;
  static constexpr uint32_t kZeroWeights = 0x80808080u;  // four zeros, with the weights' offset

  // `sum_of_squares` is the maximum over all blocks and word halves: by Cauchy-Schwarz, each accumulator then fits 16
  // bits. `max_abs` is the largest weight or, in a panel, the largest sum of a pair, because two products are added
  // with saturation.
  static T2SFAST_INLINE Vec compute_scale(Vec sum_of_squares, Vec max_abs) {
    return max_vector(max_abs * (1.f / 127), sqrt_vector(sum_of_squares + 1e-30f) * (1.f / 178));
  }

#ifdef __AVX512VNNI__
  using Sum = Bits;

  static T2SFAST_INLINE Sum dot(Sum sum, Bits a, Bits b) {
    return (Sum)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
  }
#else
  using Sum = Vector<uint16_t>;

  static T2SFAST_INLINE Sum dot(Sum sum, Bits a, Bits b) {
#if defined(__AVX512F__)
    return sum + (Sum)_mm512_maddubs_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
    return sum + (Sum)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
#else
    const auto extract_high = [](Sum v) { return bit_cast<Sum>(bit_cast<Vector<int16_t>>(v) >> 8); };
    const Sum weights = bit_cast<Sum>(a), values = bit_cast<Sum>(b);
    return sum + (weights >> 8) * extract_high(values) + (weights & 255) * extract_high(values << 8);
#endif
  }

  static T2SFAST_INLINE Int16::Sum widen(Sum sum) {
    return Int16::dot(Int16::Sum{}, bit_cast<Bits>(sum), splat(0x10001u));
  }
#endif

  static T2SFAST_INLINE Bits pack_adjacent_lanes(const Vec* v, Vec gain) {
    const auto quantize_byte = [&](int i) { return round_to_integer(v[i], gain, 128); };
    return pack_low_halves<uint8_t>(pack_low_halves<uint16_t>(quantize_byte(0), quantize_byte(1)),
                                    pack_low_halves<uint16_t>(quantize_byte(2), quantize_byte(3)));
  }

  static T2SFAST_INLINE Bits pack_across_vectors(const Vec* v, Vec gain) {
    const auto quantize_byte = [&](int i) { return (round_to_integer(v[i], gain) & 255u) << 8 * i; };
    return quantize_byte(0) | quantize_byte(1) | quantize_byte(2) | quantize_byte(3);
  }
};

#if defined(__AVX2__) && !defined(__AVX512F__)
using LayerInt16 = WinogradInt16;
#else
using LayerInt16 = Int16;
#endif

// Calls `visitor` with the linear layers' operand format for `precision`.
template <class Visitor>
auto dispatch_format(Precision precision, Visitor visitor) {
  if (precision == Precision::kBf16) return visitor(Bf16{});
  if (precision == Precision::kInt16) return visitor(LayerInt16{});
  if (precision == Precision::kInt8) return visitor(Int8{});
  return visitor(Fp32{});
}

template <class Format>
constexpr bool kIsInt8 = std::is_same_v<Format, Int8>;

template <class Format>
constexpr bool kIsWinograd = std::is_same_v<Format, WinogradInt16>;

// For attention, int8 is too inaccurate, and the reductions are too short to benefit from WinogradInt16.
template <class Format>
using AttentionFormat = std::conditional_t<Format::kIsScaled, Int16, Format>;

template <class Format>
using Word = typename Format::Word;

template <class Format>
constexpr int64_t get_word_count(int64_t value_count) {
  return round_up(ceil_div(value_count, Format::kValuesPerWord), 1 + kIsWinograd<Format>);
}

template <class Format>
constexpr int64_t get_stored_word_count(int64_t value_count) {
  const int64_t correction_word_count =
      kIsInt8<Format> ? ceil_div(get_word_count<Format>(value_count), Int8::kBlockWords) : kIsWinograd<Format>;
  return get_word_count<Format>(value_count) + Format::kIsScaled + correction_word_count;
}

template <class Format>
constexpr int64_t get_padded_word_count(int64_t value_count) {
  return round_up(get_stored_word_count<Format>(value_count), kLanes);
}

}  // namespace t2sfast::T2SFAST_ISA
