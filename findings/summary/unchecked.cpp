#include "findings/summary/unchecked.hpp"

#include <fmt/format.h>

#include "core/quantity.hpp"
#include "kernels/runtime/catalog.hpp"

namespace ulpfuzz {
namespace {

// A target counts as unchecked if fewer than one case in this many got a verdict. It must also have been
// given this many cases, or it may just have been unlucky.
constexpr Index kCasesForEachDecided = 20;

constexpr std::size_t kMostReasonsShown = 3;

using Verdicts = Coverage::Verdicts;

Index tried(const Verdicts& verdicts) { return verdicts.decided + verdicts.undecided + verdicts.refused(); }

// The totals come from the tally, since `coverage` lacks the cases that ended a worker, and older summaries
// lack it altogether.
Verdicts verdicts_of(const TargetSummary& target) {
  Verdicts sum;
  for (const auto& [name, verdicts] : target.coverage.declared) sum.merge(verdicts);
  sum.decided = std::max<Index>(target.tally.cases - sum.undecided, 0);
  if (const Index more = target.tally.unsupported - sum.refused(); more > 0)
    sum.refusals["no reason was recorded"] += more;
  return sum;
}

bool falls_short(const Verdicts& verdicts, bool is_named) {
  if (verdicts.decided == 0 && is_named) return true;
  return tried(verdicts) >= kCasesForEachDecided &&
         verdicts.decided < ceil_div(tried(verdicts), kCasesForEachDecided);
}

std::string commonest_reasons(const Coverage::Counts& refusals) {
  std::vector<std::pair<std::string, Index>> all(refusals.begin(), refusals.end());
  std::ranges::stable_sort(all, std::greater<>{}, &std::pair<std::string, Index>::second);
  all.resize(std::min(all.size(), kMostReasonsShown));
  std::string text;
  for (const auto& [reason, count] : all)
    text += fmt::format("\n  {} refused: {}", with_commas(count), reason);
  return text;
}

std::string shortfall(const Verdicts& verdicts, const TargetSummary& target) {
  if (tried(verdicts) == 0) {
    if (target.tally.cases == 0 && target.tally.out_of_memory > 0) return "no case fitted in memory";
    // None was refused, so these lacked memory.
    if (!verdicts.long_not_run.empty()) return "only cases of other sizes or dtypes fitted in memory";
    return "the search ended before its first case" +
           (compiling_matters(target.seconds_compiling, 0)
                ? ", after " + describe_duration(target.seconds_compiling) + " of compiling"
                : "");
  }
  const std::string undecided =
      verdicts.undecided == 0
          ? ""
          : fmt::format("\n  {} undecided: the output was empty, or zeros would have passed",
                        with_commas(verdicts.undecided));
  return fmt::format("{} of {} got a verdict{}{}",
                     verdicts.decided == 0 ? "none" : "only " + with_commas(verdicts.decided),
                     counted(tried(verdicts), "case"), commonest_reasons(verdicts.refusals), undecided);
}

// Most random cases are small, so a target that refuses all large ones still has many verdicts. Describes
// that gap, or returns an empty string.
std::string shortfall_in_size(const Verdicts& verdicts) {
  for (const auto& [dim, count] : verdicts.long_not_run) {
    if (count < kCasesForEachDecided || verdicts.long_decided.contains(dim)) continue;
    return fmt::format("no case with {} of {} or more got a verdict; {} were refused or out of memory{}", dim,
                       Coverage::kLong, with_commas(count), commonest_reasons(verdicts.refusals));
  }
  return "";
}

// Empty if enough was checked.
std::string why_unchecked(const Verdicts& verdicts, const TargetSummary& target) {
  return falls_short(verdicts, target.named) ? shortfall(verdicts, target) : shortfall_in_size(verdicts);
}

}  // namespace

std::string Unchecked::describe() const {
  return fmt::format("{}{} was not checked: {}", target, dtypes.empty() ? "" : " in " + dtypes, why);
}

std::vector<Unchecked> unchecked_in(const Summary& summary) {
  std::vector<Unchecked> all;
  for (const auto& [name, target] : summary.targets) {
    const bool fails = target.named || !is_built_in_name(name);
    if (const std::string why = why_unchecked(verdicts_of(target), target); !why.empty()) {
      all.push_back({name, "", why, fails});
      continue;
    }
    for (const auto& [dtypes, verdicts] : target.coverage.declared) {
      // Cases that crash or hang are findings, and are not counted by their dtypes.
      if (tried(verdicts) == 0 && target.deaths > 0) continue;
      if (const std::string why = why_unchecked(verdicts, target); !why.empty())
        all.push_back({name, dtypes, why, fails});
    }
  }
  return all;
}

std::vector<std::string> unreached_in(const Summary& summary) {
  std::vector<std::string> names;
  for (const auto& [name, target] : summary.targets) {
    const Verdicts whole = verdicts_of(target);
    if (whole.decided == 0 && !falls_short(whole, target.named)) names.push_back(name);
  }
  return names;
}

}  // namespace ulpfuzz
