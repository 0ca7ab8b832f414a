// Philox4x32-10, with the same counter layout and float conversions as t2sfast/utils/philox.py.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

namespace t2sfast {

// The random stream of one (row, sample) pair.
struct Philox {
  uint64_t seed, row;
  uint32_t sample;

  // Returns four uniform values in (0, 1).
  std::array<float, 4> generate_block(uint32_t block, uint32_t stream) const {
    uint32_t c0 = block, c1 = sample, c2 = row, c3 = row >> 32 | stream << 31, k0 = seed, k1 = seed >> 32;
    for (int round = 0; round < 10; ++round, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
      const uint64_t low = uint64_t{0xD2511F53} * c0, high = uint64_t{0xCD9E8D57} * c2;
      c0 = high >> 32 ^ c1 ^ k0, c1 = high, c2 = low >> 32 ^ c3 ^ k1, c3 = low;
    }
    const auto to_uniform = [](uint32_t bits) { return (float(bits >> 9) + 0.5f) * 0x1p-23f; };
    return {to_uniform(c0), to_uniform(c1), to_uniform(c2), to_uniform(c3)};
  }

  // Writes `count` standard normal values (Box-Muller) if `is_normal`, and otherwise uniform values.
  void fill(float* out, int64_t count, bool is_normal) const {
    for (int64_t i = 0; i < count; i += 4) {
      std::array<float, 4> values = generate_block(i / 4, !is_normal);
      for (int j = 0; is_normal && j < 4; j += 2) {
        const float radius = std::sqrt(-2 * std::log(values[j])), angle = float(2 * M_PI) * values[j + 1];
        values[j] = radius * std::cos(angle), values[j + 1] = radius * std::sin(angle);
      }
      for (int j = 0; j < 4 && i + j < count; ++j) out[i + j] = values[j];
    }
  }
};

}  // namespace t2sfast
