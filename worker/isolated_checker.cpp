#include "worker/isolated_checker.hpp"

#include <nlohmann/json.hpp>

#include "core/case_json.hpp"

namespace ulpfuzz {

Outcome IsolatedChecker::check_once(const Case& test_case, Effort effort) {
  const auto reply = ask(test_case, CheckRequest{.cases = {test_case},
                                                 .effort = effort,
                                                 .deadline = deadline_,
                                                 .uses_guard_pages = uses_guard_pages_});
  return reply ? reply->outcome : outcome_of_death();
}

Outcome IsolatedChecker::outcome_of_death() const {
  if (death().from_outside) throw WorkerLost(death().cause);
  if (!death().violation)
    throw EnvironmentError("a worker ended outside the target's code: " + death().cause);
  return {.violations = {*death().violation}};
}

Outcome IsolatedChecker::check(const Case& test_case, Effort effort) {
  const bool fresh = !worker_;
  lapse_.reset();
  repeats_ = 1;
  Outcome outcome = check_once(test_case, effort);
  if (outcome.has_defect() && !fresh) {
    lapse_ = Lapse{std::move(outcome), worker_->recorder().history_before(compact_text(to_json(test_case)))};
    rest();
    outcome = check_once(test_case, effort);
    if (outcome.has_defect()) lapse_.reset();
  }
  if (outcome.has_defect()) rest();
  return outcome;
}

Outcome IsolatedChecker::check_repeatedly(const Case& test_case, Effort effort, int times, double seconds) {
  rest();
  lapse_.reset();
  const double until = monotonic_seconds() + seconds;
  Outcome outcome = check_once(test_case, effort);
  for (repeats_ = 1; repeats_ < times && !outcome.has_defect() && monotonic_seconds() < until; ++repeats_)
    outcome = check_once(test_case, effort);
  if (outcome.has_defect()) rest();
  return outcome;
}

IsolatedChecker::Sequel IsolatedChecker::check_after(const EarlierCalls& earlier, const Case& test_case) {
  rest();
  const auto reply = ask(test_case, CheckAfterRequest{test_case, earlier, deadline_});
  Sequel sequel{reply ? reply->outcome : outcome_of_death(),
                worker_->recorder().cases_begun() <= call_count(earlier)};
  rest();
  return sequel;
}

std::optional<Index> IsolatedChecker::calls_before_a_change(const Case& test_case, Index most_calls,
                                                            double seconds) {
  rest();
  const auto reply = ask(test_case, RepeatRequest{test_case, most_calls, seconds, deadline_});
  const bool has_changed = reply ? reply->has_changed : outcome_of_death().has_defect();
  const Index before = worker_->recorder().cases_begun() - 1;
  rest();
  return has_changed && before > 0 ? std::optional(before) : std::nullopt;
}

Outcome IsolatedChecker::check_outputs(const Case& test_case, const GivenOutputs& outputs) {
  const auto reply = ask(test_case, CheckOutputsRequest{test_case, outputs, deadline_});
  if (!reply) throw EnvironmentError("a worker ended while it judged the outputs: " + death().cause);
  return reply->outcome;
}

}  // namespace ulpfuzz
