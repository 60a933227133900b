// Searches with fixed seeds and run counts, shared by the CPU and GPU tests.
#pragma once

#include <gtest/gtest.h>

#include "core/portable.hpp"

namespace ulpfuzz::test {

struct PlantedBug {
  std::string target;
  std::string kind;
  std::string severity = "defect";
  Index runs = 5000;
};

std::string test_name(const testing::TestParamInfo<PlantedBug>& test);

// From an empty corpus, as that kind; and `replay` shows it again.
void expect_found(const PlantedBug& bug);

// Every target that the patterns match is judged, and none has a defect or a spike.
void expect_clean(const std::string& patterns, Index runs);

// Each corpus case of the device gives the kind that its folder is named after.
void expect_corpus_verdicts(const std::string& device);

}  // namespace ulpfuzz::test
