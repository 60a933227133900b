#pragma once

#include <array>
#include <string>

namespace ulpfuzz {

// One launch of a GPU kernel.
struct Launch {
  std::string kernel;
  std::array<unsigned, 3> grid{};
};

}  // namespace ulpfuzz
