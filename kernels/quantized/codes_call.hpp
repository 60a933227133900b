// Reads and writes an element of any dtype in software, so that it needs no instruction for its format.
#pragma once

#include <cmath>
#include <cstring>

#include "ulpfuzz/view.hpp"

namespace ulpfuzz::api {

// With no exponent bits it is an integer from `lowest` to `largest`.
struct CodeFormat {
  int bits, exponent_bits, fraction_bits, bias;
  float lowest, largest;
  int nan;       // its code, or -1
  int infinity;  // likewise
  bool is_packed;
};

ULPFUZZ_HOST_DEVICE inline float decode_bits(const CodeFormat& format, std::uint32_t code) {
  const bool has_sign = format.lowest < 0;
  const std::uint32_t sign = has_sign ? 1U << (format.bits - 1) : 0;
  if (format.exponent_bits == 0) return static_cast<float>(std::int64_t{code & ~sign} - (code & sign));
  const std::uint32_t rest = code & ~sign;
  const auto field = static_cast<int>(rest >> format.fraction_bits);
  const std::uint32_t one = 1U << format.fraction_bits;
  const bool is_subnormal = field == 0 && has_sign;
  float size = std::ldexp(static_cast<float>(is_subnormal ? 2 * rest : one + rest % one),
                          field - format.bias - format.fraction_bits);
  if (size > format.largest || static_cast<int>(code) == format.nan)
    size = static_cast<int>(rest) == format.infinity ? INFINITY : NAN;
  return (code & sign) != 0 ? -size : size;
}

// To nearest, with ties to even. What is too large saturates, unless `overflows` and the format has an Inf.
ULPFUZZ_HOST_DEVICE inline std::uint32_t encode_bits(const CodeFormat& format, float value, bool overflows) {
  if (std::isnan(value)) return format.nan < 0 ? 0 : format.nan;
  if (!overflows || format.infinity < 0) value = std::fmin(std::fmax(value, format.lowest), format.largest);
  if (format.exponent_bits == 0) return static_cast<std::uint32_t>(static_cast<int>(std::rint(value)));
  const float size = std::fabs(value);
  if (format.lowest > 0) return std::ilogb(size) + format.bias;
  std::uint32_t rest = format.infinity;
  if (!std::isinf(size)) {
    const int least = 1 - format.bias;
    const int exponent = size == 0 || std::ilogb(size) < least ? least : std::ilogb(size);
    const auto whole =
        static_cast<std::uint32_t>(std::rint(std::ldexp(size, format.fraction_bits - exponent)));
    const std::uint32_t code = (static_cast<std::uint32_t>(exponent - least) << format.fraction_bits) + whole;
    rest = code < rest ? code : rest;
  }
  const std::uint32_t code = rest | (std::signbit(value) ? 1U << (format.bits - 1) : 0);
  return static_cast<int>(code) == format.nan ? 0 : code;  // a format without -0
}

// A matrix, whose columns count values and not bytes.
struct Codes {
  ULPFUZZ_HOST_DEVICE float get(std::int64_t row, std::int64_t col) const {
    if (format.bits == 32) return view.at<float>(row, col);
    if (format.bits == 16) return decode_bits(format, view.at<std::uint16_t>(row, col));
    const std::uint32_t byte = view.at<std::uint8_t>(row, format.is_packed ? col / 2 : col);
    return decode_bits(format, (format.is_packed ? byte >> (col % 2 * 4) : byte) & ((1U << format.bits) - 1));
  }

  // One thread must set both values of a packed byte, the first one first.
  ULPFUZZ_HOST_DEVICE void set(std::int64_t row, std::int64_t col, float value, bool overflows) const {
    if (format.bits == 32) {
      view.at<float>(row, col) = value;
      return;
    }
    const std::uint32_t code = encode_bits(format, value, overflows);
    if (format.bits == 16) {
      view.at<std::uint16_t>(row, col) = static_cast<std::uint16_t>(code);
      return;
    }
    auto& byte = view.at<std::uint8_t>(row, format.is_packed ? col / 2 : col);
    byte = static_cast<std::uint8_t>(!format.is_packed ? code : col % 2 == 0 ? code & 15 : byte | code << 4);
  }

  View view;
  CodeFormat format;
};

// The values that share a scale. An extent of 0 spans the whole axis.
struct Block {
  ULPFUZZ_HOST_DEVICE float scale_in(const Codes& scales, std::int64_t row, std::int64_t col) const {
    return scales.get(rows > 0 ? row / rows : 0, cols > 0 ? col / cols : 0);
  }

  std::int64_t rows, cols;
};

}  // namespace ulpfuzz::api
