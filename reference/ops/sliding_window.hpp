// One axis of a convolution's or a pooling's window.
#pragma once

#include "core/case.hpp"

namespace ulpfuzz {

constexpr Index kLargestWindowAttribute = Index{1} << 22;
constexpr Index kNoElement = -1;

// Within bounds that keep the arithmetic below from overflowing, even in an invalid case.
inline Index window_attribute(const Case& test_case, std::string_view name, Index lowest) {
  return static_cast<Index>(
      std::clamp(test_case.attribute(name), static_cast<double>(lowest), double{kLargestWindowAttribute}));
}

struct WindowAxis {
  Index size;  // of the input, without padding
  Index taps;
  Index stride;
  Index pad;
  Index dilation = 1;

  ULPFUZZ_PORTABLE Index most_taps() const { return (size + 2 * pad - 1) / dilation + 1; }
  ULPFUZZ_PORTABLE Index outputs() const {
    return taps < 1 || size < 1 || taps > most_taps()
               ? 0
               : (size + 2 * pad - (taps - 1) * dilation - 1) / stride + 1;
  }

  // The input that a tap of a window lies on, or kNoElement in the padding.
  ULPFUZZ_PORTABLE Index input_at(Index output, Index tap) const {
    const Index input = output * stride - pad + tap * dilation;
    return input >= 0 && input < size ? input : kNoElement;
  }
};

}  // namespace ulpfuzz
