#pragma once

#include <array>
#include <cstddef>

#include "core/portable.hpp"

namespace ulpfuzz {

// A copy, or with no `from` a fill. Its memory is the device's, or from `Queue::allocate_staging`.
struct Transfer {
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  std::byte value{};
  Index bytes = 0;
};

using Transfers = std::array<Transfer, 3>;

}  // namespace ulpfuzz
