// Searches with fixed seeds and run counts, shared by the CPU and GPU tests.
#pragma once

#include <gtest/gtest.h>

#include "core/json.hpp"

namespace ulpfuzz::test {

struct PlantedBug {
  std::string target;
  std::string kind;
  std::string severity = "defect";
  Index runs = 5000;
  int seed = 1;
  std::string smallest;  // the dims that it must shrink to, if they follow from the mistake
};

std::string test_name(const testing::TestParamInfo<PlantedBug>& test);

// From an empty corpus, as that kind; `replay` shows it again; and it minimises to that kind, in a repro that
// builds and fails.
void expect_found(const PlantedBug& bug);

// For the JSON of `minimize`: the repro was built and showed the bug, and that of the nearest passing case,
// if there is one, did not.
void expect_working_repros(const Json& result);

// Every target that the patterns match is judged, and none has a defect or a spike.
void expect_clean(const std::string& patterns, Index runs);

// Each corpus case of the device gives the kind that its folder is named after.
void expect_corpus_verdicts(const std::string& device);

// Each of the device's starting cases is named after its op, and is judged with no defect.
void expect_starting_cases(const std::string& device);

}  // namespace ulpfuzz::test
