#include "minimize/state_minimizer.hpp"

#include <set>

#include <fmt/core.h>

#include "core/quantity.hpp"
#include "core/recipe_catalog.hpp"
#include "minimize/shrinker.hpp"
#include "minimize/state_search.hpp"

namespace ulpfuzz {
namespace {

constexpr double kShareForDroppingCalls = 0.4;
constexpr std::size_t kMostCallsShrunk = 4;
constexpr int kRoundsWithState = 2;

// Applies the change from `from` to `to` to an earlier call, in the fields that it shares with `from`. A bug
// in a cache shows only while the calls agree on the cache's key.
Case with_same_change(const Case& call, const Case& from, const Case& to) {
  if (call == from) return to;
  if (call.target != from.target) return call;
  Case moved = call;
  const auto follow = [](auto& own, const auto& before, const auto& after) {
    if (own == before) own = after;
  };
  for (std::size_t i = 0; i < call.dims.size(); ++i) follow(moved.dims[i], from.dims[i], to.dims[i]);
  follow(moved.axes, from.axes, to.axes);
  for (std::size_t i = 0; i < call.attributes.size(); ++i)
    follow(moved.attributes[i], from.attributes[i], to.attributes[i]);
  for (std::size_t i = 0; i < call.options.size(); ++i)
    follow(moved.options[i], from.options[i], to.options[i]);
  for (std::size_t i = 0; i < call.operands.size(); ++i) {
    follow(moved.operands[i].dtype, from.operands[i].dtype, to.operands[i].dtype);
    follow(moved.operands[i].layout, from.operands[i].layout, to.operands[i].layout);
    follow(moved.operands[i].memory_of, from.operands[i].memory_of, to.operands[i].memory_of);
    follow(moved.operands[i].omitted, from.operands[i].omitted, to.operands[i].omitted);
  }
  return fitted(call, std::move(moved)).value_or(call);
}

Candidates simpler_earlier_calls(const Case& call, const Case& last) {
  Candidates candidates;
  const auto propose = [&](const std::function<void(Case&)>& edit) {
    candidates.push_back(with_edit(call, edit));
  };
  for (std::size_t dim = 0; dim < call.dims.size(); ++dim) {
    const Index now = call.dims[dim].value;
    const Index others = call.target == last.target ? last.dims[dim].value : 1;
    for (const Index size : std::set<Index>{1, others, others + 1, now / 2}) {
      if (size > 0 && size < now) candidates.push_back(with_extent(call, dim, size));
    }
  }
  propose([](Case& test_case) {
    for (Operand& operand : test_case.operands) operand.layout = {};
  });
  const Op& op = harness_for(call.target).op();
  for (const int index : inputs_of(op, call)) {
    const Operand& operand = call.operands[index];
    const double value = value_of(operand.recipe);
    const Content content = op.schema().operands[index].content;
    if (content == Content::mask || content == Content::labels ||
        (is_constant(operand) && (value == 1 || value == 2)))
      continue;
    for (const double plain : {1, 2})
      propose([&](Case& test_case) { set_constant(test_case.operands[index], plain); });
  }
  return candidates;
}

class StateMinimizer {
 public:
  StateMinimizer(const Finding& start, const MinimizeSettings& settings)
      : settings_(settings), checker_(settings.workers), steps_{start} {
    checker_.expect(WorkerDemand::one_for_each_failure);
  }

  Minimum run() {
    Minimum minimum{.original = best().test_case};
    try {
      try {
        shrink();
      } catch (const OutOfTime&) {
        minimum.ending = Ending::out_of_time;
      }
      confirm();
      minimum.confirmed = true;
      const std::string calls = counted(call_count(best().earlier), "earlier call");
      minimum.explanation = {{{.name = "earlier calls", .passes = {"none"}, .rule = "only after " + calls}},
                             PassingCase{best().test_case, "no earlier call"}};
    } catch (const Interrupted&) {
      minimum.ending = Ending::interrupted;
    }
    minimum.finding = best();
    minimum.checks = checks_;
    return minimum;
  }

 private:
  const Finding& best() const { return steps_.back(); }

  void shrink() {
    steps_.push_back(StateSearch(checker_, best().test_case)
                         .with_fewer_calls(best(), started_ + settings_.seconds * kShareForDroppingCalls));
    for (int round = 0; round < kRoundsWithState; ++round) {
      shrink_last_call();
      const std::size_t before = steps_.size();
      shrink_earlier_calls();
      if (steps_.size() == before) return;
    }
  }

  void count_check(std::string_view stage) {
    ++checks_;
    settings_.on_progress(stage, best().test_case, checks_);
  }

  void shrink_last_call() {
    const Finding start = best();
    const auto earlier_for = [&](const Case& test_case) {
      EarlierCalls calls = start.earlier;
      for (EarlierCall& call : calls)
        call.test_case = with_same_change(call.test_case, start.test_case, test_case);
      return calls;
    };
    Prober prober(settings_.workers, start.test_case, Failure(start.violation), settings_.values);
    prober.ends_at = started_ + settings_.seconds;
    prober.run_apart = [&](const Case& test_case) {
      count_check("shrinking");
      auto [outcome, ended_early] = checker_.check_after(earlier_for(test_case), test_case);
      return ended_early ? Outcome{Status::unsupported, "an earlier call fails"} : outcome;
    };
    Shrinker shrinker(prober, start);
    const auto keep_steps = [&] {
      for (Finding step : std::span(shrinker.steps()).subspan(1)) {
        step.earlier = earlier_for(step.test_case);
        steps_.push_back(std::move(step));
      }
    };
    try {
      shrinker.run();
    } catch (...) {
      keep_steps();
      throw;
    }
    keep_steps();
  }

  bool take_earlier_call(std::size_t number, const std::optional<Case>& test_case) {
    if (!test_case || *test_case == best().earlier[number].test_case) return false;
    if (!settings_.values.admits(harness_for(test_case->target).op(), *test_case)) return false;
    if (monotonic_seconds() > started_ + settings_.seconds) throw OutOfTime();
    count_check("shrinking the earlier calls");
    EarlierCalls calls = best().earlier;
    calls[number].test_case = *test_case;
    std::optional<Finding> found = StateSearch(checker_, best().test_case).try_after(calls);
    if (!found || !found->violation.same_failure(best().violation)) return false;
    steps_.push_back(std::move(*found));
    return true;
  }

  void shrink_earlier_calls() {
    const std::size_t count = best().earlier.size();
    for (std::size_t number = 0; number < count && count <= kMostCallsShrunk; ++number) {
      if (best().earlier[number].test_case == best().test_case) continue;
      const auto take = [&](const std::optional<Case>& test_case) {
        return take_earlier_call(number, test_case);
      };
      while (std::ranges::any_of(simpler_earlier_calls(best().earlier[number].test_case, best().test_case),
                                 take)) {
      }
    }
  }

  // Shrinking may have led to another bug, which needs no earlier call.
  void confirm() {
    for (std::size_t back = 1;; back *= 2) {
      count_check("confirming");
      StateSearch search(checker_, best().test_case);
      if (!search.try_after({}) && search.try_after(best().earlier)) return;
      if (steps_.size() == 1)
        throw NotReproduced("it failed after its earlier calls at first, but not again");
      steps_.resize(steps_.size() - std::min(back, steps_.size() - 1));
    }
  }

  const MinimizeSettings& settings_;
  double started_ = monotonic_seconds();
  IsolatedChecker checker_;
  std::vector<Finding> steps_;
  Index checks_ = 0;
};

}  // namespace

std::optional<Finding> reproduce_with_state(const CaseFile& case_file, Workers& workers) {
  IsolatedChecker checker(workers);
  StateSearch search(checker, case_file.test_case);
  if (!case_file.earlier.empty()) {
    std::optional<Finding> found = search.try_after(case_file.earlier);
    if (!found) {
      throw NotReproduced(fmt::format("it no longer reproduces: it shows no defect after its {}",
                                      counted(call_count(case_file.earlier), "earlier call")));
    }
    return search.try_after({}) ? std::nullopt : found;
  }
  if (case_file.is_suspect && !checker.check(case_file.test_case).has_defect()) {
    const std::optional<Finding> found = search.find(*case_file.violation, {});
    return found && !found->earlier.empty() ? found : std::nullopt;
  }
  const bool is_hazard = case_file.violation && case_file.violation->severity == Severity::hazard;
  return is_hazard ? std::nullopt : search.find_in_repeats();
}

Minimum minimize_with_state(const Finding& start, const MinimizeSettings& settings) {
  return StateMinimizer(start, settings).run();
}

}  // namespace ulpfuzz
