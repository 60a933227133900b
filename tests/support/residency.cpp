#include "tests/support/residency.hpp"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "check/checker.hpp"
#include "core/case_json.hpp"
#include "fuzz/search/generator.hpp"
#include "kernels/runtime/catalog.hpp"

namespace ulpfuzz::test {

std::string expect_same_outcomes_in_tiles(const std::string& pattern, Index cases) {
  std::string symptoms;
  Random random(1);
  for (const Target* target : match_targets(pattern)) {
    const auto is_named = [&](const char* word) { return target->name.find(word) != std::string::npos; };
    if (std::ranges::any_of(std::array{"illegal", "endless", "alignment", "unordered", "barrier", "atomic"},
                            is_named))
      continue;
    const Harness& harness = harness_for(target->name);
    Checker held({.from_bytes = std::numeric_limits<Index>::max()});
    for (Index done = 0; done < cases; ++done) {
      const Case test_case = draw_case(harness, done % 4 == 3 ? SizeClass::small : SizeClass::tiny, random);
      const auto bytes = static_cast<Index>(Tile(harness.op(), test_case).bytes());
      Checker resident(
          {.device = target->device, .from_bytes = 0, .tile_bytes = bytes / random.between(1, 12)});
      const Outcome expected = held.check(harness_for(test_case.target), test_case, Effort::search);
      EXPECT_EQ(to_json(resident.check(harness_for(test_case.target), test_case, Effort::search)),
                to_json(expected))
          << to_json(test_case);
      for (const Violation& violation : expected.violations) symptoms += violation.symptom + " ";
    }
  }
  return symptoms;
}

}  // namespace ulpfuzz::test
