// A campaign's summary, as a person reads it in the morning.
#pragma once

#include <functional>

#include "findings/summary/summary.hpp"

namespace ulpfuzz {

struct SummaryStyle {
  std::filesystem::path folder;
  bool in_full = false;  // every target and hazard, however many there are

  // A few words on a finding, such as that it is known; or none.
  std::function<std::string(const FindingSummary&)> remark = [](const FindingSummary&) {
    return std::string();
  };
};

// What was covered, what was found, and what went wrong on the way. The last line gives the totals.
std::string describe_summary(const Summary& summary, const SummaryStyle& style);

// "a, b, c and 4 more"
std::string first_few(std::span<const std::string> names);

}  // namespace ulpfuzz
