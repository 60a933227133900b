#include "report/profiles.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "check/environment.hpp"
#include "check/harness.hpp"
#include "check/profile/measurement.hpp"
#include "kernels/runtime/catalog.hpp"
#include "kernels/runtime/sources.hpp"
#include "worker/profiler.hpp"

namespace ulpfuzz {
namespace {

// Only built-in targets are run again, because reading someone else's finding must not run a file that it
// names.
bool is_built_in(const std::string& target) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz0123456789_.";

  const auto begins_it = [&](const std::string& family) { return target.starts_with(family + "."); };
  return target.find_first_not_of(kLetters) == std::string::npos && !names_a_file(target) &&
         std::ranges::any_of(module_families(), begins_it);
}

BugProfile no_profile(std::string problem) { return {{.problem = std::move(problem)}}; }

}  // namespace

BugProfile BugProfiler::profile_of(const Bug& bug) {
  if (bug.shrunk && bug.shrunk->details) {
    const ReproDetails& details = *bug.shrunk->details;
    if (details.as_found.profile)
      return {details.as_found, "Of the case as it was found: " + details.found_at + "."};
    if (details.smallest.profile) return {details.smallest, "Of the smallest case."};
  }
  const bool is_cut = bug.finding().test_case.target != bug.smallest().test_case.target;
  return run_again(is_cut ? bug.smallest() : bug.finding());
}

BugProfile BugProfiler::run_again(const Finding& finding) {
  const bool of_pipeline = finding.test_case.target.starts_with("pipeline.");
  if (std::string problem = why_no_profile(of_pipeline, finding.violation); !problem.empty())
    return no_profile(std::move(problem));
  const std::string advice = "; minimize stores the plots with its repro";
  if (finding.violation.operand.empty()) return no_profile("the finding names no output" + advice);
  if (!seconds_left_) return no_profile("--no-run was given" + advice);
  if (seconds_left_ <= 0) return no_profile("--time left none to run the case again" + advice);
  if (!is_built_in(finding.test_case.target))
    return no_profile("a report runs only targets that are built into this ulpfuzz" + advice);
  try {
    const Harness& harness = harness_for(finding.test_case.target);
    require_device(harness.target());
    const Case test_case = case_from_json(stored_case(finding));
    if (harness.cost(test_case) * 1e-9 > seconds_left_)
      return no_profile("the case is too large to run within --time" + advice);
    fmt::print(stderr, "Running a case of {} again, for its plots.\n", finding.test_case.target);
    const double started = monotonic_seconds();
    Profiled profiled = profile_in_worker(workers_, test_case, finding.violation);
    *seconds_left_ -= monotonic_seconds() - started;
    const std::string& machine = device(harness.target().device).info().name;
    if (!profiled.profile) return no_profile(fmt::format("on {}, {}", machine, profiled.problem));
    return {std::move(profiled), fmt::format("The case was run again for these plots, on {}.", machine)};
  } catch (const std::runtime_error& error) {
    return no_profile(
        fmt::format("the machine that made this report cannot run the case ({}){}", error.what(), advice));
  }
}

}  // namespace ulpfuzz
