// Floating-point formats and their bit patterns, in integer arithmetic for host and device.
#pragma once

#include "core/portable.hpp"

namespace ulpfuzz {

// The one table of dtypes; all that differs between them follows from it. The columns are the enumerator, its
// number in the plug-in ABI, its size in bits, its Format, and its names: ours, NumPy's (empty if it has
// none), safetensors' and CUDA's. No tensor is stored as tf32: it is an input rounding. An integer is made as
// an f64, and then cut.
// clang-format off
#define ULPFUZZ_FOR_EACH_DTYPE(ROW) \
  ROW(f64,     1,  64, 11, 52, true,  "f64",  "f8", "F64",     "double") \
  ROW(f32,     2,  32, 8,  23, true,  "f32",  "f4", "F32",     "float") \
  ROW(f16,     3,  16, 5,  10, true,  "f16",  "f2", "F16",     "__half") \
  ROW(bf16,    4,  16, 8,  7,  true,  "bf16", "",   "BF16",    "__nv_bfloat16") \
  ROW(e4m3,    5,  8,  4,  3,  false, "e4m3", "",   "F8_E4M3", "__nv_fp8_e4m3") \
  ROW(e5m2,    6,  8,  5,  2,  true,  "e5m2", "",   "F8_E5M2", "__nv_fp8_e5m2") \
  ROW(tf32,    7,  32, 8,  10, true,  "tf32", "",   "",        "float") \
  ROW(boolean, 32, 8,  11, 52, true,  "bool", "b1", "BOOL",    "std::uint8_t") \
  ROW(i32,     33, 32, 11, 52, true,  "i32",  "i4", "I32",     "std::int32_t") \
  ROW(i64,     34, 64, 11, 52, true,  "i64",  "i8", "I64",     "std::int64_t")
// clang-format on

#define ULPFUZZ_ENUMERATOR(name, number, ...) name = (number),
enum class DType : std::int32_t { ULPFUZZ_FOR_EACH_DTYPE(ULPFUZZ_ENUMERATOR) };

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

#define ULPFUZZ_FORMAT_CASE(name, number, bits, exponent, fraction, has_infinity, ...) \
  case DType::name: return {exponent, fraction, has_infinity};
[[gnu::always_inline]] ULPFUZZ_PORTABLE constexpr Format format_of(DType dtype) {
  switch (dtype) { ULPFUZZ_FOR_EACH_DTYPE(ULPFUZZ_FORMAT_CASE) }  // NOLINT(bugprone-branch-clone)
  return {8, 23, true};
}

#define ULPFUZZ_SIZE_CASE(name, number, bits, ...) \
  case DType::name: return (bits) / 8;
ULPFUZZ_PORTABLE constexpr Index size_of(DType dtype) {
  switch (dtype) { ULPFUZZ_FOR_EACH_DTYPE(ULPFUZZ_SIZE_CASE) }  // NOLINT(bugprone-branch-clone)
  return 4;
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
