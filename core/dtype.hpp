// Host-side view of the formats: names, values and spacing.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>
#include <string_view>
#include <type_traits>

#include "core/format.hpp"
#include "core/vectors.hpp"

namespace ulpfuzz {

struct DTypeNames {
  DType dtype;
  std::string_view name;
  std::string_view numpy;
  std::string_view safetensors;
  std::string_view cuda;
};

#define ULPFUZZ_NAMES_ROW(name, number, bits, exponent, fraction, specials, ...) {DType::name, __VA_ARGS__},
inline constexpr DTypeNames kDTypes[] = {ULPFUZZ_FOR_EACH_DTYPE(ULPFUZZ_NAMES_ROW)};

// Its row of the table, for arrays with an entry for each dtype.
constexpr std::size_t row_of(DType dtype) {
#define ULPFUZZ_ROW(name, ...) name,
#define ULPFUZZ_ROW_CASE(name, ...) \
  case DType::name: return static_cast<std::size_t>(Row::name);
  enum class Row { ULPFUZZ_FOR_EACH_DTYPE(ULPFUZZ_ROW) };
  switch (dtype) { ULPFUZZ_FOR_EACH_DTYPE(ULPFUZZ_ROW_CASE) }
  return 0;
}

constexpr const DTypeNames& names_of(DType dtype) { return kDTypes[row_of(dtype)]; }
constexpr std::string_view name_of(DType dtype) { return names_of(dtype).name; }

// Reads any usual spelling of a storage type, in any case.
DType parse_dtype(std::string_view text);

// 2^exponent, for any exponent that a double can hold, subnormal ones included.
constexpr double power_of_two(int exponent) {
  return std::bit_cast<double>(exponent >= -1022 ? static_cast<std::uint64_t>(exponent + 1023) << 52
                                                 : 1ULL << (exponent + 1074));
}

constexpr double decode(DType dtype, std::uint64_t bits) {
  if (dtype == DType::f64) return std::bit_cast<double>(bits);
  if (dtype == DType::f32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (dtype == DType::i32) return static_cast<std::int32_t>(bits);
  if (dtype == DType::i8 || dtype == DType::i4) return static_cast<std::int8_t>(bits);
  if (is_integer(dtype)) return static_cast<double>(static_cast<std::int64_t>(bits));
  if (is_quantized(dtype)) return std::bit_cast<double>(widen_finite_format(format_of(dtype), bits));
  if (dtype == DType::bf16) return std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16));
  const Format format = format_of(dtype);
  const std::uint64_t magnitude = bits & (format.sign_bit() - 1);
  const std::uint64_t sign = (bits & format.sign_bit()) << (63 - format.exponent_bits - format.fraction_bits);
  std::uint64_t wide =
      (magnitude << (52 - format.fraction_bits)) + (static_cast<std::uint64_t>(1023 - format.bias()) << 52);
  if (magnitude < format.min_normal_bits()) {
    const double unit = power_of_two(format.min_exponent() - format.fraction_bits);
    wide = std::bit_cast<std::uint64_t>(static_cast<double>(static_cast<std::int32_t>(magnitude)) * unit);
  } else if (magnitude > format.max_finite_bits()) {
    constexpr Format f64 = format_of(DType::f64);
    wide = format.is_nan(magnitude) ? f64.quiet_nan_bits() : f64.overflow_bits();
  }
  return std::bit_cast<double>(sign | wide);
}

inline std::uint64_t encode(DType dtype, double value, Rounding rounding = Rounding::nearest) {
  if (is_integer(dtype)) return whole_bits(dtype, std::bit_cast<std::uint64_t>(value));
  return narrow(format_of(dtype), std::bit_cast<std::uint64_t>(value), Overflow::ieee, rounding);
}

inline double round_to(DType dtype, double value, Rounding rounding = Rounding::nearest) {
  return decode(dtype, encode(dtype, value, rounding));
}

constexpr double max_finite(DType dtype) {
  return is_integer(dtype) ? static_cast<double>(largest_integer(dtype))
                           : decode(dtype, format_of(dtype).max_finite_bits());
}
constexpr double min_normal(DType dtype) { return power_of_two(format_of(dtype).min_exponent()); }
constexpr double min_subnormal(DType dtype) { return decode(dtype, format_of(dtype).has_sign() ? 1 : 0); }

// The largest relative error of one rounding, written u in the docs.
constexpr double unit_roundoff(DType dtype, Rounding rounding = Rounding::nearest) {
  return power_of_two(-format_of(dtype).precision() + (rounding == Rounding::nearest ? 0 : 1));
}

// A format's spacing at a value. Past the largest finite value it stays that of the last binade.
class Spacing {
 public:
  // That of integers is always 1.
  static constexpr Spacing of(DType dtype) {
    return is_integer(dtype) ? Spacing() : Spacing(format_of(dtype));
  }

  explicit constexpr Spacing(Format format)
      : first_binade_(power_of_two(format.min_exponent())),
        last_binade_(power_of_two(format.max_exponent())),
        step_(power_of_two(-format.fraction_bits)) {}

  constexpr double at(double value) const {
    const auto binade = std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & 0x7ffULL << 52);
    return lesser(greater(binade, first_binade_), last_binade_) * step_;
  }

  long double at(long double value) const {
    // Rounding to double may carry into the next binade.
    auto nearby = static_cast<double>(std::min<long double>(std::fabs(value), max_finite(DType::f64)));
    if (nearby > std::fabs(value)) nearby = std::bit_cast<double>(std::bit_cast<std::uint64_t>(nearby) - 1);
    return at(nearby);
  }

 private:
  constexpr Spacing() = default;

  double first_binade_ = 1;
  double last_binade_ = 1;
  double step_ = 1;
};

inline double ulp_at(Format format, double value) { return Spacing(format).at(value); }
inline long double ulp_at(Format format, long double value) { return Spacing(format).at(value); }

// Stands in for a constant where a dtype has no inner loops of its own. `value` has its size.
struct QuantizedDType {
  static constexpr DType value = DType::u8;  // NOLINT(readability-identifier-naming): as in integral_constant
  constexpr operator DType() const { return dtype; }  // NOLINT(*-explicit-*)

  DType dtype;
};

// Calls `body` with the storage type as a compile-time constant, so that inner loops specialise.
template <class Body>
decltype(auto) with_constant(DType dtype, Body&& body) {
#define ULPFUZZ_CONSTANT_CASE(name, ...) \
  case DType::name: return body(std::integral_constant<DType, DType::name>{});
  switch (dtype) {
    ULPFUZZ_FOR_EACH_USUAL_DTYPE(ULPFUZZ_CONSTANT_CASE)
    default: return body(QuantizedDType{dtype});
  }
}

static_assert(std::endian::native == std::endian::little);

ULPFUZZ_PORTABLE std::uint64_t load_bits(DType dtype, const std::byte* data, Index offset) {
#ifdef __CUDA_ARCH__
  // A GPU would copy byte by byte.
  switch (size_of(dtype)) {
    case 1: return reinterpret_cast<const std::uint8_t*>(data)[offset];
    case 2: return reinterpret_cast<const std::uint16_t*>(data)[offset];
    case 4: return reinterpret_cast<const std::uint32_t*>(data)[offset];
    default: return reinterpret_cast<const std::uint64_t*>(data)[offset];
  }
#else
  std::uint64_t bits = 0;
  std::memcpy(&bits, data + offset * size_of(dtype), static_cast<std::size_t>(size_of(dtype)));
  return bits;
#endif
}

// Not inlined, to keep the many callers of `load_value` short.
[[gnu::noinline, gnu::pure]] ULPFUZZ_PORTABLE double load_any_value(DType dtype, const std::byte* data,
                                                                    Index offset) {
#ifdef __CUDA_ARCH__
  return decode(dtype, load_bits(dtype, data, offset));
#else
  return with_constant(dtype, [&](auto known) { return decode(known, load_bits(known, data, offset)); });
#endif
}

// The usual dtypes are tested first, so that each gets code of its own.
ULPFUZZ_PORTABLE double load_value(DType dtype, const std::byte* data, Index offset) {
  if (dtype == DType::f32) return decode(DType::f32, load_bits(DType::f32, data, offset));
  if (dtype == DType::bf16) return decode(DType::bf16, load_bits(DType::bf16, data, offset));
  if (dtype == DType::f16) return decode(DType::f16, load_bits(DType::f16, data, offset));
  return load_any_value(dtype, data, offset);
}

inline void store_bits(DType dtype, std::byte* data, Index offset, std::uint64_t bits) {
  std::memcpy(data + offset * size_of(dtype), &bits, static_cast<std::size_t>(size_of(dtype)));
}

}  // namespace ulpfuzz
