#pragma once

#include <array>
#include <string_view>

#include "fuzz/search/shapes.hpp"

namespace ulpfuzz {

constexpr std::array<std::string_view, kSizeClasses> kSizeClassNames{"tiny", "small", "medium",
                                                                     "thin", "large", "tall"};

constexpr std::string_view name_of(SizeClass size) {
  return kSizeClassNames.at(static_cast<std::size_t>(size));
}

// Giants have a schedule of their own, and so are no SizeClass.
constexpr std::string_view kGiantName = "giant";

}  // namespace ulpfuzz
