#include "tests/support/residency.hpp"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "check/checker.hpp"
#include "core/case_json.hpp"
#include "fuzz/search/generator.hpp"
#include "kernels/runtime/catalog.hpp"
#include "tests/support/screen_agreement.hpp"

namespace ulpfuzz::test {

std::string expect_same_outcomes_in_tiles(const std::string& pattern, Index cases,
                                          const ScreenEngine* engine) {
  std::string symptoms;
  Random random(1);
  for (const Target* target : match_targets(pattern)) {
    const auto is_named = [&](const char* word) { return target->name.find(word) != std::string::npos; };
    if (std::ranges::any_of(
            std::array{"illegal", "endless", "whole_tiles", "alignment", "unordered", "barrier", "atomic"},
            is_named))
      continue;
    const Harness& harness = harness_for(target->name);
    Checker held({.from_bytes = std::numeric_limits<Index>::max(), .screening = {.from_cost = HUGE_VAL}});
    for (Index done = 0; done < cases; ++done) {
      const Case test_case = draw_case(harness, done % 4 == 3 ? SizeClass::small : SizeClass::tiny, random);
      const auto bytes = static_cast<Index>(Tile(harness.op(), test_case).bytes());
      const Index tile_bytes = bytes / random.between(1, 12);
      Checker resident({target->device,
                        0,
                        tile_bytes,
                        {engine != nullptr ? 0 : HUGE_VAL, 4 * static_cast<double>(tile_bytes + 1), engine}});
      const Outcome expected = held.check(harness_for(test_case.target), test_case, Effort::search);
      Outcome outcome = resident.check(harness_for(test_case.target), test_case, Effort::search);
      if (engine != nullptr) {
        // `expect_screen_to_agree` holds the screen's other figures, which may differ in their last bits.
        EXPECT_EQ(outcome.accuracy.elements, expected.accuracy.elements) << to_json(test_case);
        expect_same_violations(outcome.violations, expected.violations);
        outcome.violations = expected.violations;
        outcome.accuracy = expected.accuracy;
      }
      EXPECT_EQ(to_json(outcome), to_json(expected)) << to_json(test_case);
      for (const Violation& violation : expected.violations)
        symptoms += violation.symptom + " " + violation.like + " ";
    }
  }
  return symptoms;
}

}  // namespace ulpfuzz::test
