// The ways in which a case's elements have failed, and the violations that they are reported as.
#pragma once

#include <map>

#include "reference/judge/bad_region.hpp"
#include "reference/judge/element_verdict.hpp"

namespace ulpfuzz {

using Failure = std::pair<Excuse, Verdict>;

// What the tiles so far have shown of one failure of one output.
struct FailureRecord {
  BadRegion region;
  long double badness = -1;
  WorstElement worst;
  Index unlocated = 0;  // elements that the screen counted, and that are not in the region

  Index count() const { return region.count() + unlocated; }
};
using Records = std::map<Failure, FailureRecord>;

Violation name_failure(Failure failure, const Op& op);

std::vector<Violation> violations_in(const std::vector<Records>& by_operand, const Op& op);

}  // namespace ulpfuzz
