#include "minimize/minimizer.hpp"

#include <fmt/core.h>

#include "core/quantity.hpp"
#include "minimize/pipeline_cuts.hpp"
#include "minimize/shrinker.hpp"
#include "minimize/state_minimizer.hpp"

namespace ulpfuzz {
namespace {

constexpr double kShareForShrinking = 0.8;
constexpr Index kMostTriesToReproduce = 1000;
constexpr double kSecondsToReproduce = 5;
constexpr int kMostConfirmations = 6;
constexpr double kTriesPerHit = 30;  // after which a failure of known rate is taken to be gone
constexpr double kLargestDropInRate = 8;
constexpr Index kLargerCaseGrowth = 32;
constexpr double kLargerCaseCost = 20e6;  // modelled nanoseconds
constexpr std::size_t kMostLargerCases = 3;

std::string name_failure(const Violation& violation) {
  return fmt::format("{} ({})", name_of(violation.kind), violation.symptom);
}

class Minimizer {
 public:
  Minimizer(const CaseFile& case_file, const MinimizeSettings& settings)
      : case_file_(case_file),
        settings_(settings),
        prober_(settings.workers, case_file.test_case, Failure(case_file.violation.value_or(Violation{})),
                settings.values) {
    prober_.on_waiting = [this] {
      settings_.on_progress(stage_, shrinker_ ? shrinker_->steps().back().test_case : case_file_.test_case,
                            prober_.checks());
    };
  }

  Minimum run() {
    reproduce();
    Minimum minimum{.original = case_file_.test_case};
    try {
      prober_.ends_at = started_ + settings_.seconds * kShareForShrinking;
      if (!within_time([&] { shrink(); })) minimum.ending = Ending::out_of_time;
      confirm();
      minimum.confirmed = true;
      minimum.is_smallest =
          minimum.ending == Ending::finished && confirmed_.test_case.dims == shrinker_->best().dims;
      stage_ = "explaining";
      prober_.ends_at = std::max(started_ + settings_.seconds,
                                 monotonic_seconds() + settings_.seconds * (1 - kShareForShrinking));
      const auto learn_more = [&] {
        find_larger_cases(minimum.larger_cases);
        prober_.be_sure_of_passes();
        explain(prober_, confirmed_.test_case, shrinker_->steps().front().test_case, minimum.explanation);
      };
      if (!within_time(learn_more)) minimum.ending = Ending::out_of_time;
    } catch (const Interrupted&) {
      minimum.ending = Ending::interrupted;
    }
    minimum.finding = minimum.confirmed ? confirmed_ : shrinker_->steps().back();
    minimum.checks = prober_.checks();
    return minimum;
  }

 private:
  static bool within_time(const std::function<void()>& work) {
    try {
      work();
      return true;
    } catch (const OutOfTime&) {
      return false;
    }
  }

  Probe measure(const Case& test_case) {
    const Index tries = case_file_.rate.is_flaky() ? std::llround(kTriesPerHit / case_file_.rate.share()) : 0;
    return prober_.measure(test_case, std::max(tries, kMostTriesToReproduce),
                           std::min(kSecondsToReproduce, settings_.seconds / 4), settings_.seconds / 2);
  }

  void start_from(const Case& test_case, const Probe& probe) {
    prober_.set_failure(Failure(probe.violation, probe.outcome.launches), probe.rate);
    shrinker_.emplace(prober_, Finding{test_case, probe.violation, probe.outcome.launches, {}, probe.rate});
  }

  void reproduce() {
    std::optional<Outcome> first;
    if (!case_file_.violation) {
      first = prober_.check_afresh(case_file_.test_case);
      const Violation* violation = gravest(*first);
      if (violation != nullptr) prober_.set_failure(Failure(*violation), {});
      if (violation != nullptr && monotonic_seconds() - started_ > kSecondsToReproduce / 2)
        return start_from(case_file_.test_case, {Answer::fails, *first, *violation, {1, 1}});
    }
    Probe probe =
        first && gravest(*first) == nullptr ? Probe{.outcome = *first} : measure(case_file_.test_case);
    // Some failures need the many runs of a thorough check, or a process that has run nothing yet.
    if (probe.rate.hits == 0 && !first && probe.outcome.status == Status::judged)
      first = prober_.check_afresh(case_file_.test_case);
    if (const Violation* seen = first && probe.rate.hits == 0 ? prober_.failure().find_in(*first) : nullptr)
      probe = {Answer::fails, *first, *seen, {1, probe.rate.tries + 1}};
    if (probe.rate.hits > 0) return start_from(case_file_.test_case, probe);

    const Outcome& outcome = first ? *first : probe.outcome;
    if (outcome.status == Status::out_of_memory)
      throw EnvironmentError("it cannot run here: " + outcome.reason);
    if (outcome.status == Status::unsupported)
      throw NotReproduced("the target does not support its case here: " + outcome.reason);
    if (!case_file_.violation) throw NotReproduced("the case passes, so there is nothing to minimise");
    const Violation* other = gravest(outcome);
    throw NotReproduced(
        fmt::format("it no longer reproduces: it was {}, which did not show in {}{}",
                    name_failure(*case_file_.violation), counted(probe.rate.tries + 1, "check"),
                    other == nullptr || is_benign_variation(*other)
                        ? ""
                        : fmt::format(". It now fails differently, as {}; `check` or `replay` shows that",
                                      name_failure(*other))));
  }

  bool cut_to_one_op() {
    const Case pipeline = shrinker_->best();
    if (!is_pipeline(pipeline)) return false;
    stage_ = "cutting the pipeline";
    const Failure whole = prober_.failure();
    const Outcome outcome = prober_.check_afresh(pipeline);
    const Violation* seen = whole.find_in(outcome);
    for (const Cut& cut : cuts_of(seen != nullptr ? *seen : shrinker_->violation())) {
      prober_.set_failure(Failure(cut.violation), {});
      const Probe probe = prober_.measure(cut.test_case, kMostTriesToReproduce / 16, kSecondsToReproduce / 4);
      if (probe.rate.hits == 0) continue;
      start_from(cut.test_case, probe);
      return true;
    }
    prober_.set_failure(whole, shrinker_->steps().front().rate);
    return false;
  }

  // Shrinking and cutting alternate. A stage that fails only on its real inputs can be cut out only once the
  // pipeline is small enough for those inputs to be listed.
  void shrink() {
    for (bool is_first = true; cut_to_one_op() || is_first; is_first = false) {
      stage_ = "shrinking";
      shrinker_->run();
    }
  }

  // Checks the result in a fresh worker, and goes back to earlier steps if it does not fail there. A step can
  // be false: an earlier case may have damaged the worker, a hang had only a short deadline, and a flaky case
  // may have failed by luck.
  void confirm() {
    stage_ = "confirming";
    const std::vector<Finding>& steps = shrinker_->steps();
    const Rate start = steps.front().rate;
    const bool is_flaky = start.is_flaky() || steps.front().violation.kind == Kind::nondeterministic;
    for (int attempt = 0; attempt <= kMostConfirmations; ++attempt) {
      const std::size_t back = attempt == kMostConfirmations ? steps.size() : (std::size_t{1} << attempt) - 1;
      const Finding& step = steps[steps.size() - 1 - std::min(back, steps.size() - 1)];
      Outcome outcome = prober_.check_afresh(step.test_case);
      const Violation* seen = prober_.failure().find_in(outcome);
      Probe probe{.rate = {1, 1}};
      if (is_flaky || (seen != nullptr && !prober_.is_expensive(step.test_case))) {
        probe =
            prober_.measure(step.test_case, std::llround(kTriesPerHit / start.share()), kSecondsToReproduce);
        if (seen != nullptr && probe.rate.hits == 0) probe.rate = {1, probe.rate.tries + 1};
      }
      const bool fails_often_enough =
          &step == &steps.front() || probe.rate.share() * kLargestDropInRate >= start.share();
      if ((seen != nullptr || probe.answer == Answer::fails) && fails_often_enough) {
        confirmed_ = seen != nullptr ? Finding{step.test_case, *seen, outcome.launches}
                                     : Finding{step.test_case, probe.violation, probe.outcome.launches};
        confirmed_.rate = probe.rate;
        return prober_.set_rate(probe.rate);
      }
      if (&step == &steps.front()) break;
    }
    throw NotReproduced("it failed at first, but not again in a fresh process");
  }

  void find_larger_cases(std::vector<Finding>& found) {
    if (!confirmed_.rate.is_flaky() && confirmed_.violation.kind != Kind::nondeterministic) return;
    const Case& smallest = confirmed_.test_case;
    if (const Finding& start = shrinker_->steps().front(); start.test_case.dims != smallest.dims)
      found.push_back(start);
    for (std::size_t dim = 0; dim < smallest.dims.size(); ++dim) {
      const std::optional<Case> test_case =
          with_extent(smallest, dim, smallest.dims[dim].value * kLargerCaseGrowth);
      if (!test_case || harness_for(test_case->target).cost(*test_case) > kLargerCaseCost) continue;
      const Probe& probe = prober_.probe(*test_case);
      if (probe.answer == Answer::fails)
        found.push_back({*test_case, probe.violation, probe.outcome.launches, {}, probe.rate});
    }
    std::ranges::stable_sort(found, std::greater<>{}, [](const Finding& each) { return each.rate.share(); });
    found.resize(std::min(found.size(), kMostLargerCases));
  }

  const CaseFile& case_file_;
  const MinimizeSettings& settings_;
  double started_ = monotonic_seconds();
  std::string_view stage_ = "reproducing";
  Prober prober_;
  std::optional<Shrinker> shrinker_;
  Finding confirmed_;
};

}  // namespace

Minimum minimize(const CaseFile& case_file, const MinimizeSettings& settings) {
  if (!settings.values.admits(harness_for(case_file.test_case.target).op(), case_file.test_case))
    throw NotReproduced("its values are outside --values or --range");
  const double started = monotonic_seconds();
  const std::optional<Finding> stateful = reproduce_with_state(case_file, settings.workers);
  MinimizeSettings rest = settings;
  rest.seconds = std::max(0.0, settings.seconds - (monotonic_seconds() - started));
  Minimum minimum = stateful ? minimize_with_state(*stateful, rest) : Minimizer(case_file, settings).run();
  minimum.finding = settings.workers.settings().with_environment(std::move(minimum.finding));
  return minimum;
}

}  // namespace ulpfuzz
