// Reads the structs and null-terminated lists of the plug-in ABI.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>

namespace ulpfuzz {

// Fields that the module's version of the struct lacks read as zero; those that ours lacks are ignored.
template <class Struct>
Struct sized_copy(const Struct* source) {
  Struct copy{};
  std::memcpy(&copy, source, std::min<std::size_t>(source->size, sizeof copy));
  return copy;
}

template <class Item>
std::span<const Item* const> items_of(const Item* const* list) {
  std::size_t count = 0;
  while (list != nullptr && list[count] != nullptr) ++count;
  return {list, count};
}

}  // namespace ulpfuzz
