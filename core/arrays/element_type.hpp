// How a file stores one number.
#pragma once

#include <optional>
#include <string>

#include "core/dtype.hpp"

namespace ulpfuzz {

struct ElementType {
  enum class Family { floating, signed_integer, unsigned_integer, boolean };

  Family family = Family::floating;
  Index bytes = 4;
  DType format = DType::f32;  // of a floating one
  bool big_endian = false;

  static ElementType floating(DType format) { return {Family::floating, size_of(format), format}; }

  // The dtype that is the same type, byte order aside. Narrow and unsigned integers have none.
  std::optional<DType> dtype() const;
  // Few file formats can name a quantised float, so those are saved as their bytes.
  bool holds_codes_of(DType dtype) const {
    return family == Family::unsigned_integer && bytes == 1 && is_quantized(dtype) &&
           !is_integer(unpacked(dtype));
  }

  std::string name() const;  // "f64", "u8"

  // One of the elements that lie one after another from `stored` on.
  std::uint64_t bits_at(const std::byte* stored, Index position) const;
  double value_at(const std::byte* stored, Index position) const;
};

}  // namespace ulpfuzz
