#include "minimize/state_search.hpp"

#include <nlohmann/json.hpp>
#include <numeric>

#include "minimize/case_edits.hpp"

namespace ulpfuzz {
namespace {

// A search calls the target twice for each case, and for one in four again on a single row.
constexpr Index kCallsPerSearchedCase = 3;

constexpr Index kFewestRepeats = 1024;
constexpr double kSecondsOfRepeats = 20;
constexpr double kSecondsOfRepeatsForAHang = 0.5;  // short, because the campaign waits for it

// A thorough check makes about this many calls.
constexpr Index kCallsInACheck = 40;
constexpr double kSecondsOfCallsInACheck = 2;

// A first call that takes longer is left to the usual checks, so that a hang does not cost another deadline.
constexpr double kDeadlineOfFirstCall = 1;

constexpr double kCostliestHistory = 60e9;  // modelled nanoseconds
constexpr double kSecondsToDropCalls = 15;

Case with_other_values(Case test_case) {
  const Op& op = harness_for(test_case.target).op();
  test_case.seed ^= 1;
  for (const int index : inputs_of(op, test_case)) {
    const Content content = op.schema().operands[index].content;
    if (content == Content::mask || content == Content::labels) continue;
    Operand& operand = test_case.operands[index];
    set_recipe(operand, is_integer(operand.dtype) ? "exact" : "normal");
    if (op.schema().operands[index].usually_positive) operand.recipe.sign = Sign::positive;
  }
  return test_case;
}

std::optional<Case> at_smallest_size(const Case& test_case) {
  Case smallest = test_case;
  for (auto& dim : smallest.dims) dim.value = 1;
  return fitted(test_case, std::move(smallest));
}

// Targets of one file, or of one built-in module, can share state.
std::string module_of(const Case& test_case) {
  return test_case.source.file.empty() ? test_case.target.substr(0, test_case.target.find('.'))
                                       : test_case.source.file;
}

}  // namespace

std::optional<Finding> StateSearch::try_after(const EarlierCalls& earlier) {
  const auto [outcome, ended_early] = checker_.check_after(earlier, case_);
  const auto defect = std::ranges::find(outcome.violations, Severity::defect, &Violation::severity);
  if (ended_early || defect == outcome.violations.end()) return std::nullopt;
  return Finding{.test_case = case_, .violation = *defect, .launches = outcome.launches, .earlier = earlier};
}

// Requires the failure twice, because a race can show once by chance.
std::optional<Finding> StateSearch::try_twice(const EarlierCalls& earlier) {
  return try_after(earlier) ? try_after(earlier) : std::nullopt;
}

std::optional<Finding> StateSearch::try_repeats(Index most_calls, double seconds) {
  const std::optional<Index> before = checker_.calls_before_a_change(case_, most_calls, seconds);
  return before ? try_twice({{case_, *before}}) : std::nullopt;
}

// Earlier calls that expose the usual bugs: a cache keyed by shape, dtype or address, a buffer sized by the
// first call, and a pointer kept from an earlier call.
std::vector<EarlierCalls> StateSearch::guesses() const {
  const Case twin = with_other_values(case_);
  std::vector<EarlierCalls> all{{{twin}}};
  if (const std::optional<Case> smallest = at_smallest_size(twin); smallest && smallest->dims != twin.dims)
    all.push_back({{*smallest, 1, false}});
  all.push_back({{twin, 1, false}});
  return all;
}

EarlierCalls StateSearch::calls_in(const CaseHistory& history) const {
  EarlierCalls calls;
  std::vector<double> costs;
  for (const std::string& text : history.cases) {
    try {
      Case test_case = case_from_json(Json::parse(text, nullptr, false));
      if (module_of(test_case) != module_of(case_) || is_pipeline(test_case)) continue;
      costs.push_back(harness_for(test_case.target).cost(test_case));
      calls.push_back({std::move(test_case), kCallsPerSearchedCase});
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): its text was cut short or overwritten
    }
  }
  // The costliest are left out, until the rest can be afforded.
  std::ranges::sort(costs);
  double total = 0;
  const auto too_costly =
      std::ranges::find_if(costs, [&](double cost) { return (total += cost) > kCostliestHistory; });
  if (too_costly != costs.end()) {
    std::erase_if(calls, [&](const EarlierCall& call) {
      return harness_for(call.test_case.target).cost(call.test_case) >= *too_costly;
    });
  }
  return calls;
}

std::optional<Finding> StateSearch::find(const Violation& seen, const CaseHistory& history) {
  const std::optional<Finding> found = is_pipeline(case_) ? std::nullopt : try_in_turn(seen, history);
  // It may fail with no earlier call after all, since the worker in which it passed may have run other cases.
  const std::optional<Finding> alone = found ? try_after({}) : std::nullopt;
  return alone ? alone : found;
}

std::optional<Finding> StateSearch::try_in_turn(const Violation& seen, const CaseHistory& history) {
  for (const EarlierCalls& guess : guesses()) {
    if (std::optional<Finding> found = try_twice(guess)) return found;
  }
  if (std::optional<Finding> found =
          try_repeats(kFewestRepeats + kCallsPerSearchedCase * history.count,
                      seen.kind == Kind::hang ? kSecondsOfRepeatsForAHang : kSecondsOfRepeats))
    return found;
  const EarlierCalls calls = calls_in(history);
  const std::optional<Finding> found = calls.empty() ? std::nullopt : try_twice(calls);
  return found ? with_fewer_calls(*found, monotonic_seconds() + kSecondsToDropCalls) : found;
}

std::optional<Finding> StateSearch::find_after_twin() {
  const std::optional<Finding> found =
      is_pipeline(case_) ? std::nullopt : try_twice({{with_other_values(case_)}});
  return found && !try_after({}) ? found : std::nullopt;
}

std::optional<Finding> StateSearch::find_in_repeats() {
  if (is_pipeline(case_)) return std::nullopt;
  const Outcome first = IsolatedChecker(checker_.workers(), std::min(checker_.workers().settings().deadline,
                                                                     kDeadlineOfFirstCall))
                            .check_after({}, case_)
                            .outcome;
  if (first.status != Status::judged || first.has_defect()) return std::nullopt;
  std::optional<Finding> found = try_repeats(kCallsInACheck, kSecondsOfCallsInACheck);
  if (!found) return std::nullopt;
  // If the next call is right again, the failure is flaky and does not come from state.
  const EarlierCalls one_more{{case_, call_count(found->earlier) + 1}};
  return checker_.check_after(one_more, case_).outcome.has_defect() ? found : std::nullopt;
}

Finding StateSearch::with_fewer_calls(Finding finding, double ends_at) {
  const auto take = [&](const EarlierCalls& fewer) {
    if (fewer == finding.earlier || monotonic_seconds() > ends_at) return false;
    std::optional<Finding> found = try_after(fewer);
    if (found) finding = std::move(*found);
    return found.has_value();
  };
  const auto size = [&] { return std::ssize(finding.earlier); };
  const auto alone = [](const EarlierCall& call) { return EarlierCalls{{call.test_case, 1, false}}; };

  // Most often one call is enough, and it is the first or the last; or else only their number matters.
  if (size() > 1 && !take(alone(finding.earlier.front())) && !take(alone(finding.earlier.back())))
    take({{case_, call_count(finding.earlier)}});
  for (Index chunk = (size() + 1) / 2; size() > 1 && monotonic_seconds() < ends_at; chunk = (chunk + 1) / 2) {
    for (Index first = 0; first < size() && chunk < size();) {
      EarlierCalls fewer = finding.earlier;
      fewer.erase(fewer.begin() + first, fewer.begin() + std::min(first + chunk, size()));
      if (!take(fewer)) first += chunk;
    }
    if (chunk == 1) break;
  }
  for (Index i = 0; i < size(); ++i) {
    const auto take_times = [&](Index times) {
      EarlierCalls fewer = finding.earlier;
      fewer[i].times = times;
      return take(fewer);
    };
    // A count found by repeating the call is already the smallest, so try one fewer before bisecting.
    if (finding.earlier[i].times == 1 || take_times(1) || !take_times(finding.earlier[i].times - 1)) continue;
    for (Index too_few = 1; too_few + 1 < finding.earlier[i].times;) {
      const Index times = std::midpoint(too_few, finding.earlier[i].times);
      if (!take_times(times)) too_few = times;
    }
  }
  // A repro cannot share buffers between calls of different shapes, so try the call with its own memory.
  if (const EarlierCall& only = finding.earlier.front();
      call_count(finding.earlier) == 1 && only.test_case.dims != case_.dims)
    take(alone(only));
  return finding;
}

}  // namespace ulpfuzz
