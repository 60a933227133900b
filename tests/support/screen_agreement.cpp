#include "tests/support/screen_agreement.hpp"

#include <gtest/gtest.h>

#include <mutex>
#include <nlohmann/json.hpp>

#include "check/checker.hpp"
#include "core/case_json.hpp"
#include "core/parallel.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/shapes.hpp"
#include "kernels/runtime/catalog.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/wrapped_engine.hpp"

namespace ulpfuzz::test {
namespace {

class WatchedEngine final : public WrappedEngine {
 public:
  using WrappedEngine::WrappedEngine;

  void launch(const ScreenJob& job, Queue& queue) const override {
    WrappedEngine::launch(job, queue);
    queue.synchronize();
    ++launches;
    for (const ScreenOutput& output : job.outputs) {
      ScreenTally tally;
      queue.copy(reinterpret_cast<std::byte*>(&tally),
                 reinterpret_cast<const std::byte*>(job.tallies + output.operand), sizeof tally);
      queue.synchronize();
      suspects += tally.suspects();
    }
  }

  mutable Index launches = 0;
  mutable Index suspects = 0;
};

void expect_same_outcome(const Outcome& screened, const Outcome& expected, const Case& test_case,
                         const Op& op) {
  SCOPED_TRACE(to_json(test_case).dump());
  expect_same_violations(screened.violations, expected.violations);
  const auto& [elements, undecided, max_ulp, budget_share] = expected.accuracy;
  EXPECT_EQ(screened.accuracy.elements, elements);
  // Among tied maxima the host takes the target's own value for the true one.
  if (!op.has_one_right_answer()) return;
  EXPECT_NEAR(screened.accuracy.budget_share, budget_share, 1e-3 * (1 + budget_share));
  // Beside an error outside the budget, the host also takes the members of a failing group from the
  // undecided.
  if (expected.has_defect()) return;
  EXPECT_NEAR(static_cast<double>(screened.accuracy.undecided), static_cast<double>(undecided),
              1e-3 * static_cast<double>(elements));
}

ScreenAgreement::OfOp compare_on(const ScreenEngine& engine, const Target& target,
                                 const std::vector<SizeClass>& sizes, Index cases, Random random,
                                 Index& with_violations) {
  const Harness& harness = harness_for(target.name);
  const WatchedEngine watched(engine);
  Checker host({.screening = {.from_cost = HUGE_VAL}});
  Checker screening({.screening = {.from_cost = 0, .engine = &watched}});
  ScreenAgreement::OfOp counts;
  for (Index done = 0; done < cases; ++done) {
    const SizeClass size = sizes[done % sizes.size()];
    if (!has_cases(harness, size)) continue;
    const Case test_case = draw_case(harness, size, random);
    if (test_case.operands.front().dtype == DType::f64) continue;
    const CaseRun run = host.check_and_show(harness, test_case, {.always_runs_a_row_alone = false});
    if (run.outputs.empty()) continue;
    const FinishedCall call{run.inputs, run.outputs, {}, {run.outcome.launches}};
    const Outcome expected = host.check_finished(harness, test_case, call, Effort::search);
    watched.launches = watched.suspects = 0;
    expect_same_outcome(screening.check_finished(harness, test_case, call, Effort::search), expected,
                        test_case, harness.op());
    ++counts.cases;
    counts.screened += watched.launches > 0 ? 1 : 0;
    counts.sent_back += watched.suspects > 0 && expected.violations.empty() ? 1 : 0;
    with_violations += expected.violations.empty() ? 0 : 1;
  }
  return counts;
}

}  // namespace

void expect_same_violations(const std::vector<Violation>& screened, const std::vector<Violation>& expected) {
  ASSERT_EQ(labels(screened), labels(expected));
  for (std::size_t i = 0; i < screened.size(); ++i) {
    Violation own = screened[i];
    if (own.where.empty() && !expected[i].where.empty()) {
      // The host looked only at the screen's worst element, which may be another that is as bad.
      EXPECT_TRUE(own.worst.has_value());
      own.where = expected[i].where;
      own.worst = expected[i].worst;
    }
    EXPECT_EQ(to_json(own), to_json(expected[i]));
  }
}

ScreenAgreement expect_screen_to_agree(const ScreenEngine& engine, const std::vector<std::string>& patterns,
                                       const std::vector<SizeClass>& sizes, Index cases_per_target,
                                       std::uint64_t seed) {
  std::vector<const Target*> targets;
  for (const std::string& pattern : patterns)
    std::ranges::copy(match_targets(pattern), std::back_inserter(targets));
  std::erase_if(targets, [](const Target* target) {
    return std::ranges::any_of(
        std::array{"illegal", "endless", "whole_tiles", "alignment"},
        [&](const char* word) { return target->name.find(word) != std::string::npos; });
  });
  ScreenAgreement agreement;
  std::mutex mutex;
  parallel_for(std::ssize(targets), 1, [&](Index number, Index /*count*/) {
    const Target& target = *targets[number];
    Index with_violations = 0;
    const auto [cases, screened, sent_back] = compare_on(
        engine, target, sizes, cases_per_target, Random(hash_text(target.name, seed)), with_violations);
    const std::scoped_lock lock(mutex);
    ScreenAgreement::OfOp& total = agreement.by_op[harness_for(target.name).op().schema().name];
    total = {total.cases + cases, total.screened + screened, total.sent_back + sent_back};
    agreement.with_violations += with_violations;
  });
  return agreement;
}

}  // namespace ulpfuzz::test
