#include "tests/support/screened_figures.hpp"

#include <gtest/gtest.h>

#include <atomic>

#include "bench/timing/error_figures.hpp"
#include "check/checker.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/wrapped_engine.hpp"

namespace ulpfuzz::test {
namespace {

// In ULP. The two references add in different orders, and have different math libraries.
constexpr double kBetweenReferences = 1e-4;

class TallyCounter final : public WrappedEngine {
 public:
  using WrappedEngine::WrappedEngine;

  void launch(const ScreenJob& job, Queue& queue) const override {
    launches += job.outputs.front().stretches.count > 0 ? 1 : 0;
    WrappedEngine::launch(job, queue);
  }

  mutable std::atomic<Index> launches = 0;
};

void expect_close(double screened, double expected) {
  if (screened != expected) {
    EXPECT_NEAR(screened, expected, kBetweenReferences * (1 + std::fabs(expected)));
  }
}

void expect_close(const std::vector<Index>& screened, const std::vector<Index>& expected) {
  ASSERT_EQ(screened.size(), expected.size());
  for (std::size_t bin = 0; bin < expected.size(); ++bin)
    EXPECT_LE(std::abs(screened[bin] - expected[bin]), 2) << bin;
}

}  // namespace

Index expect_same_error_figures(const ScreenEngine& engine, const std::string& case_text, double tile_bytes) {
  SCOPED_TRACE(case_text);
  const TallyCounter counter(engine);
  const Case test_case = parse_case(case_text);
  const Harness& harness = harness_for(test_case.target);
  Checker checker({.screening = {.from_cost = 0, .tile_bytes = tile_bytes, .engine = &counter}});
  const CaseRun run = checker.check_and_show(harness, test_case);
  const std::unique_ptr<Runs> runs =
      finished_runs(harness.op(), test_case, run.contract, {run.inputs, run.outputs});
  const auto measured = [&](Screen* screen) {
    return bench::measure_errors(harness.op(), test_case, run.contract, run.inputs, run.outputs, screen);
  };
  const bench::ErrorFigures expected = measured(nullptr);
  const bench::ErrorFigures screened = measured(checker.screen_of(harness, *runs).get());
  EXPECT_GT(expected.max_ulp, 0);
  EXPECT_EQ(screened.elements, expected.elements);
  for (const auto figure :
       {&bench::ErrorFigures::max_ulp, &bench::ErrorFigures::p99_ulp, &bench::ErrorFigures::mean_ulp,
        &bench::ErrorFigures::bias_ulp, &bench::ErrorFigures::budget_share})
    expect_close(screened.*figure, expected.*figure);
  expect_close(screened.histogram, expected.histogram);
  EXPECT_EQ(screened.by_row.size(), expected.by_row.size());
  for (std::size_t i = 0; i < std::min(screened.by_row.size(), expected.by_row.size()); ++i) {
    expect_close(screened.by_row[i].max_ulp, expected.by_row[i].max_ulp);
    EXPECT_EQ(screened.by_row[i].bad_elements, expected.by_row[i].bad_elements);
  }
  return counter.launches;
}

Index expect_same_sweep(const ScreenEngine& engine, const Harness& harness, const bench::SweepJob& job) {
  SCOPED_TRACE(harness.target().name);
  const TallyCounter counter(engine);
  const bench::Sweep expected =
      bench::run_sweep(harness, job, {.count = 2, .screening = {.from_cost = HUGE_VAL}});
  const bench::Sweep screened =
      bench::run_sweep(harness, job, {.count = 2, .screening = {.from_cost = 0, .engine = &counter}});
  EXPECT_EQ(screened.status, expected.status);
  EXPECT_EQ(screened.excused, expected.excused);
  EXPECT_EQ(screened.over_budget, expected.over_budget);
  EXPECT_EQ(screened.misrounded, expected.misrounded);
  EXPECT_EQ(screened.max_ulp, expected.max_ulp);
  EXPECT_EQ(screened.worst.value().input, expected.worst.value().input);
  expect_close(screened.mean_ulp, expected.mean_ulp);
  expect_close(screened.histogram, expected.histogram);
  return counter.launches;
}

}  // namespace ulpfuzz::test
