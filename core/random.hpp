// Seeded choices that come out the same with every standard library, which <random> does not promise.
#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <string_view>

#include "core/portable.hpp"

namespace ulpfuzz {

// Stored cases depend on it, so it can never change.
constexpr std::uint64_t hash_text(std::string_view text, std::uint64_t seed = 0) {
  for (const char letter : text) seed = mix(seed ^ static_cast<unsigned char>(letter));
  return seed;
}

class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(mix(seed)) {}

  std::uint64_t bits() { return state_ = mix(state_); }
  double fraction() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  bool chance(double probability) { return fraction() < probability; }

  // Both ends are included.
  Index between(Index low, Index high) {
    return low + static_cast<Index>(bits() % static_cast<std::uint64_t>(high - low + 1));
  }
  int small_between(int low, int high) { return static_cast<int>(between(low, high)); }

  // Every order of magnitude is equally likely; `low` is at least 1.
  Index log_between(Index low, Index high) {
    const double ratio = static_cast<double>(high + 1) / static_cast<double>(low);
    return std::clamp(static_cast<Index>(static_cast<double>(low) * std::pow(ratio, fraction())), low, high);
  }

  template <class Items>
  const auto& pick(const Items& items) {
    return std::data(items)[between(0, std::ssize(items) - 1)];
  }
  template <class Item>
  Item pick(std::initializer_list<Item> items) {
    return items.begin()[between(0, std::ssize(items) - 1)];
  }

 private:
  std::uint64_t state_;
};

}  // namespace ulpfuzz
