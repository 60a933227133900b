#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <random>

#include "cli/verdict.hpp"
#include "core/parallel.hpp"
#include "core/quantity.hpp"
#include "fuzz/campaign/campaign.hpp"
#include "fuzz/campaign/selection.hpp"

namespace ulpfuzz::cli {
namespace {

constexpr double kDefaultSeconds = 180;
constexpr int kMostLanesByDefault = 16;
constexpr double kSecondsBetweenLines = 5;

Index count_flag(std::string_view flag, const std::string& text, Index low, Index high) {
  return within(flag, [&] { return integer_from(text, low, high); });
}

CampaignSettings read_settings(const CommonFlags& common, const FuzzFlags& flags) {
  constexpr Index kLargest = std::numeric_limits<Index>::max();
  CampaignSettings settings{
      .folder = common.out, .deadline = deadline_of(common), .stop_at_defect = flags.stop_at_defect};
  if (common.out.empty()) throw InputError("--out: the folder's name is empty");
  if (flags.time) settings.seconds = within("--time", [&] { return parse_duration(*flags.time); });
  if (flags.runs) settings.runs = count_flag("--runs", *flags.runs, 1, kLargest);
  if (!flags.time && !flags.runs) settings.seconds = kDefaultSeconds;
  settings.seed = flags.seed ? count_flag("--seed", *flags.seed, 0, kLargest) : std::random_device()();
  settings.lanes = flags.lanes ? static_cast<int>(count_flag("--lanes", *flags.lanes, 1, kMostLanes))
                               : std::min(core_count(), kMostLanesByDefault);
  return settings;
}

std::vector<Finding> findings_of(const CampaignResult& result) {
  std::vector<Finding> findings;
  findings.reserve(result.findings.size());
  for (const ConfirmedFinding& confirmed : result.findings) findings.push_back(confirmed.finding);
  return findings;
}

void print_progress(const CampaignResult& result) {
  const Index cases = result.total().cases;
  fmt::print(stderr, "[{}] {} ({}/s){}; {}\n", describe_duration(result.seconds), counted(cases, "case"),
             with_commas(std::llround(static_cast<double>(cases) / result.seconds)),
             result.kernels > 0 ? ", " + counted(result.kernels, "kernel") : "",
             count_findings(findings_of(result)));
}

void print_summary(const CampaignSettings& settings, const CampaignResult& result, bool uses_gpu) {
  constexpr auto kRow = "{:<36} {:>10} {:>12} {:>10} {:>13}\n";
  fmt::print(kRow, "target", "cases", "unsupported", "undecided", "error/budget");
  for (const auto& [name, tally] : result.targets) {
    const double undecided = static_cast<double>(tally.accuracy.undecided) /
                             static_cast<double>(std::max<Index>(tally.accuracy.elements, 1));
    fmt::print(kRow, name, with_commas(tally.cases), with_commas(tally.unsupported),
               fmt::format("{:.1f}%", 100 * undecided), fmt::format("{:.3g}", tally.accuracy.budget_share));
  }
  fmt::print("\n");
  for (const auto& [finding, found_after, hits] : result.findings) {
    fmt::print("{:<7} {:<17} {} ({}, first after {})\n", name_of(finding.violation.severity),
               name_of(finding.violation.kind), finding.item.target, counted(hits, "case"),
               describe_duration(found_after));
  }
  for (const std::string& what : result.unconfirmed)
    fmt::print("Seen, but not confirmed alone (see {}): {}\n", (settings.folder / "hits").string(), what);
  for (const std::string& name : result.dropped)
    fmt::print("{} was dropped from the search for crashing or hanging.\n", name);
  const Tally total = result.total();
  if (total.out_of_memory > 0)
    fmt::print("{} did not fit in memory.\n", counted(total.out_of_memory, "case"));
  fmt::print("{}{} judged in {}{}, seed {}: {}. {}\n", result.interrupted ? "Interrupted. " : "",
             counted(total.cases, "case"), describe_duration(result.seconds),
             result.kernels > 0 ? " on " + counted(result.kernels, "kernel") : "", settings.seed,
             count_findings(findings_of(result)),
             uses_gpu ? "GPU: " + device(DeviceKind::cuda).info().name + "." : "No GPU was used.");
}

}  // namespace

int run_fuzz(const CommonFlags& common, const FuzzFlags& flags) {
  CampaignSettings settings = read_settings(common, flags);
  const Selection selection = select_targets(flags.targets);
  settings.targets = selection.targets;
  for (const std::string& notice : selection.notices) fmt::print(stderr, "{}\n", notice);
  fmt::print(stderr, "Fuzzing {} with seed {}, into {}. Ctrl-C stops.\n",
             counted(std::ssize(settings.targets), "target"), settings.seed, settings.folder.string());

  // Lines come further apart as the run goes on, so that a night's log stays short.
  double next_line = kSecondsBetweenLines;
  const auto on_progress = [&](const CampaignResult& so_far) {
    if (so_far.seconds < next_line) return;
    print_progress(so_far);
    next_line = so_far.seconds + std::max(kSecondsBetweenLines, so_far.seconds / 20);
  };
  catch_interrupts();
  const CampaignResult result =
      run_campaign(settings, {on_progress, [&](const Finding& finding) { print_finding(common, finding); }});

  if (common.json) {
    fmt::print("{}", readable_text(to_json(settings, result)));
  } else {
    print_summary(settings, result, selection.uses_gpu);
  }
  if (!result.failure.empty()) throw EnvironmentError(result.failure);
  if (fails_the_run(common, findings_of(result)) || (common.strict && !result.unconfirmed.empty()))
    return kExitFindings;
  for (const auto& [name, tally] : result.targets) {
    if (tally.cases == 0) fmt::print(stderr, "No case of {} was judged.\n", name);
  }
  if (!checked_something(result.total())) throw EnvironmentError("nothing was checked");
  return kExitClean;
}

}  // namespace ulpfuzz::cli
