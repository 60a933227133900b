// A search shares its time among these classes of cases, and its summary counts each.
#pragma once

#include <array>
#include <string_view>

namespace ulpfuzz {

enum class SizeClass {
  tiny,
  small,
  medium,
  thin,   // one dim in the thousands, the others small
  large,  // this and the next are each a batch of their own
  tall,   // one dim in the millions
};
constexpr int kSizeClasses = 6;

constexpr std::array<std::string_view, kSizeClasses> kSizeClassNames{"tiny", "small", "medium",
                                                                     "thin", "large", "tall"};

constexpr std::string_view name_of(SizeClass size) {
  return kSizeClassNames.at(static_cast<std::size_t>(size));
}

// Giants have a schedule of their own, and so are no SizeClass.
constexpr std::string_view kGiantName = "giant";

}  // namespace ulpfuzz
