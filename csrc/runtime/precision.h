#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace t2sfast {

// The numeric format of the operands of a matrix multiplication.
enum class Precision { kFp32, kBf16, kInt16, kInt8 };

inline Precision parse_precision(std::string_view name) {
  if (name == "fp32") return Precision::kFp32;
  if (name == "bf16") return Precision::kBf16;
  if (name == "int16") return Precision::kInt16;
  if (name == "int8") return Precision::kInt8;
  throw std::invalid_argument("precision '" + std::string(name) +
                              "' is not supported by the CPU kernels; expected fp32, bf16, int16 or int8");
}

}  // namespace t2sfast
