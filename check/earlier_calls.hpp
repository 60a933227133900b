// The calls that a process makes before a case, for a target that keeps state between calls.
#pragma once

#include <functional>

#include "core/case.hpp"
#include "core/json.hpp"

namespace ulpfuzz {

struct EarlierCall {
  Case test_case;
  Index times = 1;
  bool same_memory = true;  // false if its operands get memory that the later case does not reuse

  bool operator==(const EarlierCall&) const = default;
};

using EarlierCalls = std::vector<EarlierCall>;

// The name of their field in a finding, or in the Case file beside its repro.
constexpr const char* kEarlierCalls = "earlier_calls";

// What a summary or a report says of a finding that has them.
constexpr const char* kFailsAfterEarlierCalls =
    "it is right as a process's first call, and fails after earlier calls";

Index call_count(const EarlierCalls& calls);

Json to_json(const EarlierCalls& calls);

// Throws InputError.
EarlierCalls earlier_calls_from_json(const Json& json, const std::function<Case(const Json&)>& read_case);

}  // namespace ulpfuzz
