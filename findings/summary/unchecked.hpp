// What a search was asked to check and did not, so that it cannot be called clean.
#pragma once

#include "findings/summary/summary.hpp"

namespace ulpfuzz {

struct Unchecked {
  std::string target;
  std::string dtypes;  // as declared; empty for the whole target
  std::string why;     // "all 40 cases were refused: ..."

  // False for a built-in target that a glob chose: the user did not insist on it, and this device may lack a
  // feature that it needs.
  bool fails_the_run = true;

  std::string describe() const;
};

// Targets, and dtypes that they declare, of which no case or hardly any was decided, and targets that refuse
// all but short sizes of a dim.
std::vector<Unchecked> unchecked_in(const Summary& summary);

// Targets that a glob chose, and for which the search ended before they had enough cases to judge.
std::vector<std::string> unreached_in(const Summary& summary);

}  // namespace ulpfuzz
