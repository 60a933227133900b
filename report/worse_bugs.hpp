// Bugs that two sources share by their symptom, but that reach much further in the later one.
#pragma once

#include "report/sources.hpp"

namespace ulpfuzz {

struct Worsening {
  std::string why;  // such as "error.absolute is 101, over the ceiling of 8"
  bool is_defect = false;
};

// The bugs of `after` with a hit or a rate that the entries which `accept` makes of `before` do not cover.
std::map<const Bug*, Worsening> worse_bugs(const Source& before, const Source& after);

}  // namespace ulpfuzz
