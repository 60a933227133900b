// What the screen says of one output of one tile.
#pragma once

#include "reference/judge/accuracy.hpp"
#include "reference/judge/element_verdict.hpp"

namespace ulpfuzz {

// The elements that fail in one way.
struct ScreenFailure {
  static constexpr int kPositionBits = 40;
  static constexpr std::uint64_t kLastPosition = (1ULL << kPositionBits) - 1;

  ULPFUZZ_PORTABLE void add(double badness, Index position) {
    ++count;
    const std::uint64_t leading_bits = std::bit_cast<std::uint64_t>(badness) << 1 & ~kLastPosition;
    worst =
        greater<std::uint64_t>(worst, leading_bits | (kLastPosition - static_cast<std::uint64_t>(position)));
  }

  Index worst_position() const { return static_cast<Index>(kLastPosition - (worst & kLastPosition)); }

  Index count = 0;
  std::uint64_t worst =
      0;  // greater for a worse element, or for an earlier one that is as bad; so threads take its maximum
};

// One for each excuse, and each verdict that is graver than an error inside the budget.
constexpr int kGraveVerdicts = static_cast<int>(Verdict::above_typical);
using ScreenFailures = std::array<ScreenFailure, 3 * std::size_t{kGraveVerdicts}>;

constexpr int class_of(Excuse excuse, Verdict verdict) {
  return static_cast<int>(excuse) * kGraveVerdicts + static_cast<int>(verdict);
}

struct ScreenTally {
  Index suspects() const {
    Index count = doubts;
    for (const ScreenFailure& failure : failures) count += failure.count;
    return count;
  }

  Accuracy accuracy;
  Index doubts =
      0;  // elements and groups that are inside the budget but err too much, or are too near a limit to tell
  ScreenFailures failures;
  Expected<double> sample;
};

}  // namespace ulpfuzz
