#include "minimize/recheck.hpp"

#include "minimize/prober.hpp"
#include "minimize/state_search.hpp"

namespace ulpfuzz {
namespace {

// A failure that did not show is called fixed only after more tries: for a flaky one, as many as should show
// it ten times.
constexpr Index kTriesBeforeFixed = 128;
constexpr double kSecondsBeforeFixed = 0.5;
constexpr double kPatienceWithLargeCases = 30;  // seconds
constexpr double kHitsBeforeFlakyIsFixed = 10;
constexpr double kSecondsBeforeFlakyIsFixed = 60;

void take_stateful(const Finding& found, Recheck& result) {
  result.outcome.violations = {found.violation};
  result.outcome.launches = found.launches;
  result.earlier = found.earlier;
}

void try_many_times(const CaseFile& case_file, const Failure& failure, Workers& workers, Recheck& result) {
  Prober prober(workers, case_file.test_case, failure);
  const Probe probe = case_file.rate.is_flaky()
                          ? prober.measure(case_file.test_case,
                                           std::llround(kHitsBeforeFlakyIsFixed / case_file.rate.share()),
                                           kSecondsBeforeFlakyIsFixed)
                          : prober.measure(case_file.test_case, kTriesBeforeFixed, kSecondsBeforeFixed,
                                           kPatienceWithLargeCases);
  result.checks += probe.rate.tries;
  if (probe.rate.hits > 0 || (probe.outcome.has_defect() && !result.outcome.has_defect()))
    result.outcome = probe.outcome;
}

}  // namespace

Recheck recheck(const CaseFile& case_file, IsolatedChecker& checker) {
  checker.look_for(case_file.violation);
  StateSearch search(checker, case_file.test_case);
  if (!case_file.earlier.empty()) {
    Outcome outcome = checker.check_after(case_file.earlier, case_file.test_case).outcome;
    if (outcome.has_defect())
      return {std::move(outcome), search.try_after({}) ? EarlierCalls() : case_file.earlier};
  }
  Recheck result{checker.check(case_file.test_case)};
  // The case failed only because cases replayed before it left state in the target. That is a defect, even if
  // it does not show again.
  if (const std::optional<IsolatedChecker::Lapse> lapse = checker.lapse()) {
    result.outcome = lapse->outcome;
    if (const std::optional<Finding> found = search.find(*gravest(lapse->outcome), lapse->history))
      take_stateful(*found, result);
    return result;
  }
  if (result.outcome.status != Status::judged) return result;

  // A partial fix may only have changed which earlier calls, or how many, bring the failure on.
  if (!result.outcome.has_defect() && (case_file.is_suspect || !case_file.earlier.empty())) {
    if (const std::optional<Finding> found =
            search.find(case_file.violation.value_or(Violation{}), {.count = call_count(case_file.earlier)}))
      take_stateful(*found, result);
  }
  if (!case_file.violation || (result.outcome.has_defect() && !case_file.rate.is_flaky())) return result;
  if (const Failure failure(*case_file.violation); failure.find_in(result.outcome) == nullptr) {
    checker.rest();
    try_many_times(case_file, failure, checker.workers(), result);
  }
  return result;
}

}  // namespace ulpfuzz
