// Floating-point formats and their bit patterns, in integer arithmetic for host and device.
#pragma once

#include "core/portable.hpp"

namespace ulpfuzz {

// The numbers are those of the plug-in ABI. No tensor is stored as tf32: it is an input rounding.
enum class DType : std::int32_t { f64 = 1, f32, f16, bf16, e4m3, e5m2, tf32, boolean = 32, i32, i64 };

// Only inputs are of these dtypes: masks and labels.
ULPFUZZ_PORTABLE constexpr bool is_integer(DType dtype) { return dtype >= DType::boolean; }

enum class Rounding : std::int32_t { nearest, toward_zero };

// What becomes of a finite value that is too large. Without an infinity, `ieee` gives NaN.
enum class Overflow : std::int32_t { ieee, saturate };

struct Format {
  int exponent_bits;
  int fraction_bits;
  bool has_infinity;

  ULPFUZZ_PORTABLE constexpr int precision() const { return fraction_bits + 1; }
  ULPFUZZ_PORTABLE constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  ULPFUZZ_PORTABLE constexpr int min_exponent() const { return 1 - bias(); }
  ULPFUZZ_PORTABLE constexpr int max_exponent() const { return has_infinity ? bias() : bias() + 1; }
  ULPFUZZ_PORTABLE constexpr std::uint64_t sign_bit() const {
    return 1ULL << (exponent_bits + fraction_bits);
  }
  ULPFUZZ_PORTABLE constexpr std::uint64_t min_normal_bits() const { return 1ULL << fraction_bits; }
  ULPFUZZ_PORTABLE constexpr std::uint64_t max_finite_bits() const {
    return has_infinity ? sign_bit() - min_normal_bits() - 1 : sign_bit() - 2;
  }
  // Infinity, or NaN in a format that has none.
  ULPFUZZ_PORTABLE constexpr std::uint64_t overflow_bits() const { return max_finite_bits() + 1; }
  ULPFUZZ_PORTABLE constexpr std::uint64_t quiet_nan_bits() const {
    return has_infinity ? overflow_bits() + min_normal_bits() / 2 : overflow_bits();
  }
  ULPFUZZ_PORTABLE constexpr bool is_nan(std::uint64_t bits) const {
    return (bits & (sign_bit() - 1)) > (has_infinity ? overflow_bits() : max_finite_bits());
  }
};

// An integer is made as an f64, and then cut.
[[gnu::always_inline]] ULPFUZZ_PORTABLE constexpr Format format_of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
    case DType::i32:
    case DType::i64:
    case DType::f64: return {11, 52, true};
    case DType::f32: return {8, 23, true};
    case DType::f16: return {5, 10, true};
    case DType::bf16: return {8, 7, true};
    case DType::e4m3: return {4, 3, false};
    case DType::e5m2: return {5, 2, true};
    case DType::tf32: break;
  }
  return {8, 10, true};
}

ULPFUZZ_PORTABLE constexpr Index size_of(DType dtype) {
  const Format format = format_of(dtype);
  if (dtype == DType::boolean) return 1;
  if (dtype == DType::tf32 || dtype == DType::i32) return 4;
  return (1 + format.exponent_bits + format.fraction_bits) / 8;
}

// The bits of magnitude * 2^exponent, rounded once into `format`, without a sign.
ULPFUZZ_PORTABLE std::uint64_t pack(Format format, std::uint64_t magnitude, int exponent, Overflow overflow,
                                    Rounding rounding = Rounding::nearest) {
  if (magnitude == 0) return 0;
  const bool clamps = overflow == Overflow::saturate || rounding == Rounding::toward_zero;
  const std::uint64_t too_large = clamps ? format.max_finite_bits() : format.overflow_bits();
  const int leading = top_bit(magnitude) + exponent;
  if (leading > format.max_exponent()) return too_large;

  const int binade = leading > format.min_exponent() ? leading : format.min_exponent();
  const int dropped = binade - format.fraction_bits - exponent;
  std::uint64_t kept = 0;
  if (dropped <= 0) {
    kept = magnitude << -dropped;
  } else if (dropped <= 64) {
    const std::uint64_t half = 1ULL << (dropped - 1);
    kept = (magnitude >> (dropped - 1)) >> 1;
    const std::uint64_t rest = magnitude & (half + (half - 1));
    if (rounding == Rounding::nearest) kept += static_cast<std::uint64_t>(rest > half - (kept & 1));
  }
  // The hidden bit, and any carry out of the fraction, add themselves to the exponent field.
  const std::uint64_t bits =
      (static_cast<std::uint64_t>(binade - format.min_exponent()) << format.fraction_bits) + kept;
  return bits > format.max_finite_bits() ? too_large : bits;
}

// The bits in `format` of the double whose bits are given. Every NaN becomes the quiet NaN.
ULPFUZZ_PORTABLE std::uint64_t narrow(Format format, std::uint64_t double_bits, Overflow overflow,
                                      Rounding rounding = Rounding::nearest) {
  constexpr Format wide = format_of(DType::f64);
  if (wide.is_nan(double_bits)) return format.quiet_nan_bits();
  const std::uint64_t sign = (double_bits & wide.sign_bit()) != 0 ? format.sign_bit() : 0;
  const std::uint64_t magnitude = double_bits & (wide.sign_bit() - 1);
  if (magnitude == wide.overflow_bits()) return sign | format.overflow_bits();
  const int field = static_cast<int>(magnitude >> 52);
  const std::uint64_t fraction = magnitude & (wide.min_normal_bits() - 1);
  return sign |
         (field == 0 ? pack(format, fraction, -1074, overflow, rounding)
                     : pack(format, fraction | wide.min_normal_bits(), field - 1075, overflow, rounding));
}

// The bits in an integer dtype of a double's whole part. What does not fit, NaN too, is the largest value.
ULPFUZZ_PORTABLE std::uint64_t whole_bits(DType dtype, std::uint64_t double_bits) {
  const std::uint64_t magnitude = double_bits << 1 >> 1;
  if (dtype == DType::boolean) return magnitude != 0 ? 1 : 0;
  const int value_bits = dtype == DType::i32 ? 31 : 63;
  const int exponent = static_cast<int>(magnitude >> 52) - 1023;
  if (exponent < 0) return 0;
  const std::uint64_t whole =
      exponent >= value_bits ? (1ULL << value_bits) - 1 : (magnitude << 11 | 1ULL << 63) >> (63 - exponent);
  return (magnitude == double_bits ? whole : 0 - whole) & (~0ULL >> (63 - value_bits));
}

}  // namespace ulpfuzz
