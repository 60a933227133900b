#include "minimize/prober.hpp"

#include <nlohmann/json.hpp>

#include "check/harness.hpp"
#include "core/case_json.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"
#include "findings/launches.hpp"
#include "findings/traits.hpp"

namespace ulpfuzz {
namespace {

constexpr int kMostProbeLanes = 16;
constexpr std::size_t kLargestBatch = 256;
constexpr double kBatchCostPerLane = 20e6;  // modelled nanoseconds, as are the next ones
constexpr double kCostThatRunsAlone = 50e6;
constexpr double kCostMeasuredOnce = 500e6;
constexpr double kCostOfAWorker = 250e6;
constexpr double kCostPerListedValue = 1e3;
constexpr double kScanBudgetOnCpu = 2e9;
constexpr double kScanBudgetOnGpu = 16e9;
constexpr double kThoroughOverQuick = 30;

// While a hang is shrunk, a call gets only these seconds. The result is then held to the full deadline.
constexpr double kBriefDeadlineOnCpu = 0.25;
constexpr double kBriefDeadlineOnGpu = 1;

// A rate is known well enough after this many failures, or this long after the first.
constexpr Index kEnoughHits = 24;
constexpr double kSecondsAfterFirstHit = 0.5;

constexpr Index kFewestTriesToGiveUp = 64;

// With a flaky failure, a candidate gets as many tries as the original needs to fail 10 times, and must fail
// 4 times. An equally good candidate is then missed about once in 100, and shrinking cannot drift to a case
// that fails far more rarely.
constexpr double kExpectedHits = 10;
constexpr Index kNeededHits = 4;
constexpr double kMostTries = 20000;
constexpr Index kTriesForASurePass = 500;

int lane_count() { return std::min(core_count(), kMostProbeLanes); }

std::string without_digits(std::string text) {
  std::erase_if(text, [](char letter) { return std::isdigit(static_cast<unsigned char>(letter)) != 0; });
  return text;
}

bool is_same_on_ordinary_values(Violation seen, const Violation& followed) {
  if (seen.inputs != Values::ordinary || followed.inputs != Values::extreme) return false;
  seen.inputs = followed.inputs;
  seen.severity = followed.severity;
  return seen.same_failure(followed);
}

std::uint64_t key_of(const Case& test_case) { return hash_text(compact_text(to_json(test_case))); }

}  // namespace

const Violation* gravest(const Outcome& outcome) {
  const auto found = std::ranges::min_element(outcome.violations, {}, &Violation::harm);
  return found == outcome.violations.end() ? nullptr : &*found;
}

Failure::Failure(Violation violation, const std::vector<Launch>& launches)
    : violation_(std::move(violation)), strict_(true) {
  for (const Launch& launch : launches) families_.push_back(family_of(launch));
}

bool Failure::shares_kernels(const Outcome& outcome) const {
  return families_.empty() || std::ranges::any_of(outcome.launches, [&](const Launch& launch) {
           return std::ranges::count(families_, family_of(launch)) > 0;
         });
}

const Violation* Failure::find_in(const Outcome& outcome) const {
  for (const Violation& each : outcome.violations) {
    if (!each.same_failure(violation_) && !(strict_ && is_same_on_ordinary_values(each, violation_)))
      continue;
    const bool same_cause =
        each.kind != Kind::crash || without_digits(each.summary) == without_digits(violation_.summary);
    if (!strict_ || (same_cause && each.operand == violation_.operand && shares_kernels(outcome)))
      return &each;
  }
  return nullptr;
}

Prober::Prober(Workers& workers, const Case& sample, Failure failure, ValueLimits values)
    : workers_(workers),
      target_(sample.target),
      values_(std::move(values)),
      device_(harness_for(sample.target).target().device),
      failure_(std::move(failure)),
      deadline_(workers.settings().deadline) {}

// The limits are on a pipeline's own inputs, and not on those of an op that is cut out of it.
bool Prober::is_admitted(const Case& test_case) const {
  return test_case.target != target_ || values_.admits(harness_for(target_).op(), test_case);
}

bool Prober::is_fatal() const {
  const Violation& violation = failure_.violation();
  return run_apart || violation.kind == Kind::hang ||
         (violation.kind == Kind::crash && violation.symptom != "error");
}

Prober::RunOptions Prober::quick_options() const {
  const Kind kind = failure_.violation().kind;
  const double brief = device_ == DeviceKind::cpu ? kBriefDeadlineOnCpu : kBriefDeadlineOnGpu;
  // Only a thorough check is sure to run a row alone, or beside guard pages.
  return {kind == Kind::batch_dependent || guard_page_in(failure_.violation().symptom) ? Effort::thorough
                                                                                       : Effort::search,
          kind == Kind::hang ? std::min(deadline_, brief) : deadline_};
}

double Prober::cost(const Case& test_case) const {
  double once = harness_for(test_case.target).cost(test_case) + (run_apart ? kCostOfAWorker : 0);
  for (const Operand& operand : test_case.operands)
    once += kCostPerListedValue * static_cast<double>(operand.literal.size());
  return once * static_cast<double>(std::max(tries_, tries_for_a_pass_)) *
         (quick_options().effort == Effort::thorough ? kThoroughOverQuick : 1);
}

bool Prober::is_expensive(const Case& test_case) const {
  return is_fatal() || cost(test_case) > kCostThatRunsAlone;
}

double Prober::scan_budget() const {
  return device_ == DeviceKind::cpu || is_fatal() || tries_ > 1 ? kScanBudgetOnCpu : kScanBudgetOnGpu;
}

// Returns the outcomes of a prefix of the cases: at least one, and none after a case that kills the worker.
std::vector<Outcome> Prober::run(std::span<const Case> cases, RunOptions options) {
  cases = {cases.begin(), std::ranges::find_if_not(cases, std::bind_front(&Prober::is_admitted, this))};
  if (cases.empty()) return {Outcome{Status::unsupported, "its values are outside --values or --range"}};
  if (run_apart) {
    if (options.timed && monotonic_seconds() > ends_at) throw OutOfTime();
    on_waiting();
    ++checks_;
    return {run_apart(cases.front())};
  }
  CheckRequest request{{cases.begin(), cases.end()},
                       options.effort,
                       options.deadline,
                       options.side_by_side ? lane_count() : 1};
  // A stray read would end the worker at the cases that lack this failure.
  request.uses_guard_pages = guard_page_in(failure_.violation().symptom).has_value();
  const WorkerDemand demand = is_fatal() ? WorkerDemand::one_for_each_failure : WorkerDemand::few;

  while (true) {
    if (options.timed && monotonic_seconds() > ends_at) throw OutOfTime();
    // The worker is held locally, so that an exception discards it together with its unread answers.
    std::unique_ptr<WorkerProcess> worker =
        worker_ ? std::move(worker_) : workers_.fresh(cases.front(), demand);
    worker->send(request);
    std::vector<Outcome> outcomes(cases.size());
    std::size_t answered = 0;
    while (answered < cases.size() && !worker->death()) {
      if (const std::optional<Message> message = worker->receive()) {
        auto [outcome, number] = message->as<OutcomeReply>();
        outcomes.at(number) = std::move(outcome);
        ++answered;
      }
      if (options.timed && monotonic_seconds() > ends_at) throw OutOfTime();
      on_waiting();
    }
    checks_ += static_cast<Index>(answered);
    if (!worker->death()) {
      worker_ = std::move(worker);
      return outcomes;
    }
    if (request.lanes != 1) {
      request.lanes = 1;  // run them one by one, to learn which case killed it
      continue;
    }
    const Death& death = *worker->death();
    outcomes.resize(answered);
    outcomes.push_back(death.violation ? Outcome{.violations = {*death.violation}}
                                       : Outcome{Status::out_of_memory, death.cause});
    ++checks_;
    return outcomes;
  }
}

void Prober::count(Outcome outcome, Probe& probe) const {
  ++probe.rate.tries;
  if (const Violation* found = failure_.find_in(outcome)) {
    ++probe.rate.hits;
    probe.answer = Answer::fails;
    probe.violation = *found;
    probe.outcome = std::move(outcome);
  } else if (probe.rate.hits == 0 && probe.answer != Answer::differs) {
    const bool follows_variation = is_benign_variation(failure_.violation());
    const auto matters = [&](const Violation& each) {
      return !is_benign_variation(each) || (follows_variation && each.kind == failure_.violation().kind);
    };

    probe.answer = std::ranges::any_of(outcome.violations, matters) ? Answer::differs
                   : outcome.status != Status::judged               ? Answer::unchecked
                   : outcome.accuracy.all_undecided()               ? Answer::undecided
                                                                    : Answer::passes;
    probe.outcome = std::move(outcome);
  }
}

Probe Prober::measure(const Case& test_case, Index most_tries, double seconds, double patience) {
  RunOptions options = quick_options();
  options.timed = false;
  Probe probe;
  const double started = monotonic_seconds();
  double stop_at = started + seconds;
  const auto is_patient = [&] {
    return probe.rate.hits == 0 && probe.rate.tries < kFewestTriesToGiveUp &&
           monotonic_seconds() < started + patience;
  };
  do {
    const Index hits_before = probe.rate.hits;
    count(run({&test_case, 1}, options).front(), probe);
    if (probe.outcome.status != Status::judged ||
        (probe.rate.hits == probe.rate.tries && cost(test_case) > kCostMeasuredOnce))
      break;
    // A rare failure needs longer to be counted than a common one.
    const double now = monotonic_seconds();
    if (hits_before == 0 && probe.rate.hits == 1)
      stop_at = probe.rate.tries == 1 ? now + kSecondsAfterFirstHit : std::max(stop_at, now + seconds);
  } while (probe.rate.hits < kEnoughHits && probe.rate.tries < most_tries * (probe.rate.hits + 1) &&
           (monotonic_seconds() < stop_at || is_patient()));
  return probe;
}

Outcome Prober::check_afresh(const Case& test_case) {
  worker_.reset();
  return run({&test_case, 1}, {.effort = Effort::thorough, .deadline = deadline_, .timed = false}).front();
}

void Prober::set_rate(Rate rate) {
  const Index tries_before = tries_;
  const bool flaky = rate.is_flaky() || failure_.violation().kind == Kind::nondeterministic;
  tries_ = flaky ? static_cast<Index>(std::min(std::ceil(kExpectedHits / rate.share()), kMostTries)) : 1;
  if (tries_ > tries_before) known_.clear();
}

void Prober::set_failure(Failure failure, Rate rate) {
  failure_ = std::move(failure);
  set_rate(rate);
  known_.clear();
}

void Prober::narrow_failure(const Finding& step) {
  failure_ = Failure(step.violation, step.launches);
  known_.clear();
}

void Prober::be_sure_of_passes() {
  if (tries_ == 1) return;
  tries_for_a_pass_ = kTriesForASurePass;
  known_.clear();
}

Probe Prober::probe_repeatedly(const Case& test_case) {
  const auto affordable =
      static_cast<Index>(kScanBudgetOnCpu / harness_for(test_case.target).cost(test_case));
  const Index tries_without_a_hit = std::max(tries_ / 2, std::min(tries_for_a_pass_, affordable));
  Probe probe;
  while (probe.rate.hits < kNeededHits &&
         probe.rate.tries < (probe.rate.hits > 0 ? tries_ : tries_without_a_hit)) {
    const Index batch = std::clamp<Index>(std::max(tries_, probe.rate.tries) / 8, 1, kLargestBatch);
    for (Outcome& outcome : run(std::vector(static_cast<std::size_t>(batch), test_case), quick_options()))
      count(std::move(outcome), probe);
    const bool died = worker_ == nullptr;
    if (probe.rate.hits == 0 && (died || probe.outcome.status != Status::judged)) break;
  }
  if (probe.rate.hits > 0 && probe.rate.hits < kNeededHits) probe.answer = Answer::differs;
  return probe;
}

// Answers as many of the next cases as make one batch.
void Prober::probe_next(std::span<const Case> cases, std::vector<Probe*>& answers) {
  const std::size_t first = answers.size();
  const std::uint64_t key = key_of(cases[first]);
  if (tries_ > 1 && !known_.contains(key)) known_[key] = probe_repeatedly(cases[first]);
  if (const auto found = known_.find(key); found != known_.end()) {
    answers.push_back(&found->second);
    return;
  }
  const int lanes = is_fatal() ? 1 : lane_count();

  std::vector<std::uint64_t> keys{key};
  for (double total = cost(cases[first]);
       first + keys.size() < cases.size() && keys.size() < kLargestBatch;) {
    const Case& next = cases[first + keys.size()];
    const std::uint64_t next_key = key_of(next);
    total += cost(next);
    const bool is_full = total > kBatchCostPerLane * lanes && std::ssize(keys) >= lanes;
    if (is_full || std::max(cost(cases[first]), cost(next)) > kCostThatRunsAlone || known_.contains(next_key))
      break;
    keys.push_back(next_key);
  }
  RunOptions options = quick_options();
  options.side_by_side = lanes > 1 && keys.size() > 1;
  for (Outcome& outcome : run(cases.subspan(first, keys.size()), options)) {
    Probe& probe = known_[keys[answers.size() - first]] = {};
    count(std::move(outcome), probe);
    answers.push_back(&probe);
  }
}

std::vector<const Probe*> Prober::probe_all(std::span<const Case> cases) {
  std::vector<Probe*> answers;
  while (answers.size() < cases.size()) probe_next(cases, answers);
  return {answers.begin(), answers.end()};
}

const Probe& Prober::probe(const Case& test_case) { return *probe_all({&test_case, 1}).front(); }

std::optional<std::size_t> Prober::first_failing(std::span<const Case> cases) {
  std::vector<Probe*> answers;
  for (std::size_t at = 0; at < cases.size(); ++at) {
    if (at == answers.size()) probe_next(cases, answers);
    Probe& probe = *answers[at];
    if (probe.answer != Answer::fails) continue;
    // Run it again alone: a case in another lane may have caused the failure, or it may be chance. An
    // expensive case has already run alone.
    if (probe.rate.hits == 1 && !is_expensive(cases[at]))
      count(run(cases.subspan(at, 1), quick_options()).front(), probe);
    if (tries_ > 1 || !probe.rate.is_flaky()) return at;
    probe.answer = Answer::differs;
  }
  return std::nullopt;
}

}  // namespace ulpfuzz
