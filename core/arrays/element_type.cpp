#include "core/arrays/element_type.hpp"

namespace ulpfuzz {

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

std::uint64_t ElementType::bits_at(const std::byte* stored, Index position) const {
  const auto load = [&]<class Word>(Word word) -> std::uint64_t {
    std::memcpy(&word, stored + position * Index{sizeof word}, sizeof word);
    return big_endian ? __builtin_bswap64(word) >> (64 - 8 * sizeof word) : word;
  };
  switch (bytes) {
    case 8: return load(std::uint64_t{});
    case 4: return load(std::uint32_t{});
    case 2: return load(std::uint16_t{});
    default: return load(std::uint8_t{});
  }
}

double ElementType::value_at(const std::byte* stored, Index position) const {
  const std::uint64_t bits = bits_at(stored, position);
  const Index unused = 64 - 8 * bytes;
  switch (family) {
    case Family::floating: return decode(format, bits);
    case Family::signed_integer:
      return static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused);
    case Family::unsigned_integer: return static_cast<double>(bits);
    case Family::boolean: break;
  }
  return bits != 0 ? 1 : 0;
}

}  // namespace ulpfuzz
