// The calls of a real step, which `ulpfuzz.watch(record=...)` has listed, as cases of any target of their
// ops.
#pragma once

#include <filesystem>

#include "check/harness.hpp"

namespace ulpfuzz {

// The most frequent first. It loads no target. Throws InputError, naming the file.
std::vector<Case> read_recorded_calls(const std::filesystem::path& file);

// The call on this target, changed as little as its declaration needs. Throws InputError, with the reason, if
// the target does not take the call's sizes or its dtype.
Case case_for_call(const Harness& harness, const Case& call);

struct RecordedCases {
  std::vector<Case> cases;  // those of one call are together
  std::vector<std::string> notices;
};

// Each call on each target of its op. Throws InputError if that gives no case.
RecordedCases recorded_cases(const std::filesystem::path& file, const std::vector<const Target*>& targets);

}  // namespace ulpfuzz
