// Finds the bugs that two sources share, but that are much worse in the later one.
#pragma once

#include "report/sources.hpp"

namespace ulpfuzz {

struct Worsening {
  std::string why;  // such as "error.absolute is 101, over the ceiling of 8"
  bool is_defect = false;
};

// Treats the bugs of `before` as accepted, as `accept` would, and returns those of `after` whose hits or rate
// go beyond that.
std::map<const Bug*, Worsening> worse_bugs(const Source& before, const Source& after);

}  // namespace ulpfuzz
