// A case's traits are the ways in which it differs from its target's simplest case. The traits of a minimised
// case are its bug's "needs", and tell two bugs in one target apart. docs/campaigns.md gives the rules.
#pragma once

#include <map>
#include <set>

#include "check/outcome.hpp"
#include "core/case.hpp"

namespace ulpfuzz {

struct Traits {
  std::map<std::string, Index> dims;  // those that are not 1
  std::set<std::string> settings;     // "layout", "attribute beta", "option math=tf32"
  std::set<std::string> families;     // of the launched kernels

  bool operator==(const Traits&) const = default;
};

void list_fields(auto&& field, Traits& it) { ULPFUZZ_MEMBERS(dims, settings, families); }

Traits traits_of(const Case& test_case, const std::vector<Launch>& launches);

// Whether it may hold NaN, Inf, or a magnitude that is very large or very small.
bool may_be_extreme(const Operand& operand);

Traits common_traits(const Traits& one, const Traits& other);

// Whether a case with these traits could have failed by the bug that has these needs.
bool meets(const Traits& traits, const Traits& needs);

// A stronger sign of the same bug than `meets`: the bug needs a long dim, and the case has that dim long too.
bool shares_long_dim(const Traits& traits, const Traits& needs);

// For two minimised failures with one symptom: false only if each needs something that the other does not.
bool may_be_one_bug(const Traits& needs, const Traits& other);

// The first word of a kernel's own name. Tiles, dtypes and layouts come after it, and may change.
std::string family_of(const Launch& launch);

}  // namespace ulpfuzz
