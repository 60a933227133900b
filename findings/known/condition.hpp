// One field that narrows an entry of the known findings, such as "dtype": "f16" or "dims": {"k": ">= 8192"}.
#pragma once

#include <limits>

#include "findings/known/finding_facts.hpp"

namespace ulpfuzz {

constexpr std::string_view kNotAMultipleOf = "not a multiple of ";

struct NumberRange {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool inverted = false;
  Index tile = 0;  // if it is set, its multiples are left out

  bool holds(double value) const;
};

// "8", "2..16", "2M..", ">= 2^21", "< 4", "!= 0". For counts also "not a multiple of 64", alone or after a
// range and "and". Throws InputError.
NumberRange parse_range(std::string_view text, bool of_counts);

// Shell globs, in any case. True if there are none.
bool fits_any(const std::vector<std::string>& globs, const std::string& text);

struct Condition {
  std::string name;                 // as in CaseFacts
  std::vector<std::string> typed;   // any one of them will do
  std::vector<NumberRange> ranges;  // `typed` parsed as numbers; if empty, `typed` holds globs

  bool holds(const CaseFacts& facts) const;

  // What the case has in its place: "dims.k is 7", "no kernel is recorded".
  std::string describe_miss(const CaseFacts& facts) const;
};

}  // namespace ulpfuzz
