#include "worker/isolated_checker.hpp"

#include <limits>
#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {
namespace {

constexpr int kMostChecksForAHang = 128;

}  // namespace

// False if the worker died first.
bool IsolatedChecker::ask(const Case& test_case, const Json& request, Json& reply) {
  if (!worker_ || worker_->death() || worker_->worker_kind() != worker_kind_of(test_case))
    worker_ = fresh_worker(test_case, log_, demand_);
  worker_->send(request);
  while (!worker_->receive(reply)) {
    if (worker_->death()) return false;
  }
  return true;
}

Outcome IsolatedChecker::check_once(const Case& test_case, Effort effort) {
  Json reply;
  if (ask(test_case,
          {{"type", "check"},
           {"case", to_json(test_case)},
           {"deadline", deadline_},
           {"thorough", effort == Effort::thorough}},
          reply)) {
    return outcome_from_json(reply.at("outcome"));
  }
  return outcome_of_death();
}

Outcome IsolatedChecker::outcome_of_death() const {
  const Death& death = worker_->death().value();
  if (death.from_outside) throw WorkerLost(death.cause);
  if (!death.violation) throw EnvironmentError("a worker ended outside the target's code: " + death.cause);
  return {.violations = {*death.violation}};
}

Outcome IsolatedChecker::check(const Case& test_case, Effort effort) {
  const bool fresh = !worker_;
  lapse_.reset();
  repeats_ = 1;
  Outcome outcome = check_once(test_case, effort);
  if (outcome.has_defect() && !fresh) {
    Lapse seen{std::move(outcome), worker_->recorder().history_before(compact_text(to_json(test_case)))};
    rest();
    outcome = check_once(test_case, effort);
    if (!outcome.has_defect()) lapse_ = std::move(seen);
  }
  if (outcome.has_defect()) rest();
  return outcome;
}

Outcome IsolatedChecker::repeat_in_fresh_worker(const Case& test_case, Effort effort, int times,
                                                double seconds) {
  rest();
  const double until = monotonic_seconds() + seconds;
  Outcome outcome = check_once(test_case, effort);
  for (repeats_ = 1; repeats_ < times && !outcome.has_defect() && monotonic_seconds() < until; ++repeats_)
    outcome = check_once(test_case, effort);
  if (outcome.has_defect()) rest();
  return outcome;
}

Outcome IsolatedChecker::check_repeatedly(const Case& test_case, int times) {
  return repeat_in_fresh_worker(test_case, Effort::thorough, times, std::numeric_limits<double>::infinity());
}

Outcome IsolatedChecker::check_for_a_hang(const Case& test_case) {
  return repeat_in_fresh_worker(test_case, Effort::search, kMostChecksForAHang, deadline_);
}

IsolatedChecker::Sequel IsolatedChecker::check_after(const EarlierCalls& earlier, const Case& test_case) {
  rest();
  Json reply;
  const bool has_answered = ask(test_case,
                                {{"type", "after"},
                                 {kEarlierCalls, to_json(earlier)},
                                 {"case", to_json(test_case)},
                                 {"deadline", deadline_}},
                                reply);
  Sequel sequel{has_answered ? outcome_from_json(reply.at("outcome")) : outcome_of_death(),
                worker_->recorder().cases_begun() <= call_count(earlier)};
  rest();
  return sequel;
}

std::optional<Index> IsolatedChecker::calls_before_a_change(const Case& test_case, Index most_calls,
                                                            double seconds) {
  rest();
  Json reply;
  const bool has_answered = ask(test_case,
                                {{"type", "repeat"},
                                 {"case", to_json(test_case)},
                                 {"times", most_calls},
                                 {"seconds", seconds},
                                 {"deadline", deadline_}},
                                reply);
  const bool has_changed =
      has_answered ? reply.at("has_changed").get<bool>() : outcome_of_death().has_defect();
  const Index before = worker_->recorder().cases_begun() - 1;
  rest();
  return has_changed && before > 0 ? std::optional(before) : std::nullopt;
}

Outcome IsolatedChecker::check_outputs(const Case& test_case, const Json& outputs) {
  Json reply;
  if (!ask(test_case,
           {{"type", "outputs"}, {"case", to_json(test_case)}, {"outputs", outputs}, {"deadline", deadline_}},
           reply))
    throw EnvironmentError("a worker ended while it judged the outputs: " + worker_->death().value().cause);
  return outcome_from_json(reply.at("outcome"));
}

}  // namespace ulpfuzz
