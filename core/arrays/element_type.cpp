#include "core/arrays/element_type.hpp"

namespace ulpfuzz {
namespace {

std::uint64_t stored_bits(const ElementType& type, const std::byte* stored, std::size_t position) {
  const auto load = [&]<class Word>(Word word) -> std::uint64_t {
    std::memcpy(&word, stored + position * sizeof word, sizeof word);
    return type.big_endian ? __builtin_bswap64(word) >> (64 - 8 * sizeof word) : word;
  };
  switch (type.bytes) {
    case 8: return load(std::uint64_t{});
    case 4: return load(std::uint32_t{});
    case 2: return load(std::uint16_t{});
    default: return load(std::uint8_t{});
  }
}

double stored_value(const ElementType& type, std::uint64_t bits) {
  const Index unused = 64 - 8 * type.bytes;
  switch (type.family) {
    case ElementType::Family::floating: return decode(type.format, bits);
    case ElementType::Family::signed_integer:
      return static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused);
    case ElementType::Family::unsigned_integer: return static_cast<double>(bits);
    case ElementType::Family::boolean: break;
  }
  return bits != 0 ? 1 : 0;
}

}  // namespace

std::optional<DType> ElementType::dtype() const {
  if (family == Family::floating) return format;
  if (family == Family::boolean) return DType::boolean;
  if (family == Family::unsigned_integer || bytes < 4) return std::nullopt;
  return bytes == 4 ? DType::i32 : DType::i64;
}

std::string ElementType::name() const {
  if (const std::optional<DType> same = dtype()) return std::string(name_of(*same));
  return (family == Family::signed_integer ? "i" : "u") + std::to_string(8 * bytes);
}

void ElementType::read_bits(const std::byte* stored, std::span<std::uint64_t> bits) const {
  const ElementType type = *this;  // a copy cannot alias the result
  for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = stored_bits(type, stored, i);
}

void ElementType::read_values(const std::byte* stored, std::span<double> values) const {
  const ElementType type = *this;
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = stored_value(type, stored_bits(type, stored, i));
}

}  // namespace ulpfuzz
