#include "minimize/repro_folder.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "check/environment.hpp"
#include "check/file_operands.hpp"
#include "core/case_json.hpp"
#include "core/markdown.hpp"
#include "core/quantity.hpp"
#include "findings/finding_text.hpp"
#include "findings/finding_title.hpp"
#include "findings/launches.hpp"
#include "findings/repro_details.hpp"
#include "kernels/runtime/status.hpp"
#include "minimize/case_edits.hpp"
#include "minimize/kept_arrays.hpp"
#include "minimize/repro/repro_request.hpp"
#include "minimize/repro/sanitizer.hpp"
#include "worker/isolated_checker.hpp"
#include "worker/profiler.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

constexpr Index kMostElementsInNpy = Index{1} << 18;
constexpr double kExpectedHitsInRepro = 30;
constexpr double kSecondsToRun = 60;
constexpr std::size_t kLongestKernelName = 80;
constexpr double kCostliestProfileAsFound = 20e9;  // modelled nanoseconds

// A Markdown code block, with a fence that nothing in the text can close.
std::string fenced(const std::string& text) {
  return fmt::format("{0}text\n{1}{2}{0}\n\n", markdown_fence(text, 3), text,
                     text.ends_with('\n') ? "" : "\n");
}

std::string describe_environment(const Json& environment) {
  std::string text;
  for (const auto& [name, value] : environment.items()) {
    if (!value.empty() && !(value.is_string() && text_from(value).empty()))
      text += fmt::format("{:<19} {}\n", name,
                          value.is_string() ? value.get<std::string>() : compact_text(value));
  }
  return text;
}

std::vector<std::string> remarks_on(const Finding& finding, const Json& environment) {
  std::vector<std::string> parts;
  for (const char* field : {"gpu", "libraries"}) {
    if (const std::string text = environment.value(field, ""); !text.empty()) parts.push_back(text);
  }
  for (const auto& [name, value] : math_variables()) parts.push_back(fmt::format("{}={}", name, value));
  if (const Launch* launch = main_launch(finding.launches);
      launch != nullptr && launch->kernel.size() <= kLongestKernelName)
    parts.push_back(launch->kernel);
  if (parts.empty()) return {};
  return {fmt::format("Seen with {}.", fmt::join(parts, "; "))};
}

std::string describe_program(const Repro& repro, const std::string& status) {
  if (repro.source.empty())
    return markdown_text("There is no standalone program: " + repro.run.problem) + ".\n\n";
  return fmt::format("`{}` is {}.\n\n", repro.source.filename().string(), markdown_text(status)) +
         fenced("$ " + command_of(repro.source) + "\n" + repro.run.output);
}

std::string bug_report(const Minimum& minimum, const ReproFolder& folder, const Json& environment,
                       const std::vector<std::string>& arrays) {
  const Finding& finding = minimum.finding;
  std::string text = fmt::format("# {}\n\n", markdown_text(title_of(finding)));
  if (const std::string summary = minimum.explanation.summary(); !summary.empty())
    text += "In the cases probed: " + markdown_text(summary) + ".\n\n";
  if (!folder.sanitizer.empty())
    text += "compute-sanitizer says: " + markdown_text(folder.sanitizer) + ".\n\n";
  text += "## The smallest case found\n\n" + fenced(describe_finding(finding, ""));
  if (const std::string rate = describe_rate(finding); !rate.empty()) text += "It " + rate + ".\n\n";
  if (minimum.ending != Ending::finished)
    text += "The search was cut short, so a smaller case may fail too.\n\n";
  if (!minimum.confirmed) text += "This case was not confirmed in a fresh process.\n\n";
  text += "`case.json` fixes every input bit, and `ulpfuzz replay case.json` checks it again.";
  if (!arrays.empty()) text += fmt::format(" The inputs are also in {}.", fmt::join(arrays, ", "));

  text += "\n\n## To reproduce\n\n" + describe_program(folder.failing, folder.status());
  if (const auto& passing = minimum.explanation.nearest_passing) {
    text += fmt::format("## The nearest case that passes\n\nIt has {}, and is in `passing.json`. {}",
                        markdown_text(passing->change),
                        describe_program(folder.passing, folder.passing_status()));
  }
  if (!minimum.explanation.factors.empty()) {
    text +=
        "## What matters\n\nEach line changes one thing in the smallest case. Nothing else is claimed.\n\n";
    for (const Factor& factor : minimum.explanation.factors)
      text += "- " + markdown_text(factor.sentence()) + "\n";
    text += "\n";
  }
  text += "## Environment\n\n" + fenced(describe_environment(environment));
  std::string kernels;
  for (const Launch& launch : finding.launches)
    kernels += fmt::format("{}, grid {}\n", launch.kernel, fmt::join(launch.grid, " x "));
  if (!kernels.empty()) text += "The kernels that ran:\n\n" + fenced(kernels);
  text += "## The case as it was found\n\n" +
          fenced(minimum.original.target + "\n" + describe_case(minimum.original));
  text.pop_back();
  return text;
}

void write_programs(const Minimum& minimum, const Json& environment, Workers& workers, bool verify,
                    ReproFolder& folder) {
  const Finding& finding = minimum.finding;
  const double deadline = workers.settings().deadline;
  ReproSettings settings{
      .deadline = deadline, .remarks = remarks_on(finding, environment), .earlier = finding.earlier};
  if (finding.rate.is_flaky()) settings.attempts = std::llround(kExpectedHitsInRepro / finding.rate.share());
  const auto attempts = settings.attempts;
  IsolatedChecker checker(workers);
  const auto write = [&](const Case& test_case, const Violation& violation, const fs::path& path) -> Repro {
    try {
      return {write_repro_in(checker, test_case, violation, path, settings),
              {.problem = "it was not built and run"}};
    } catch (const UnsupportedCase& error) {
      return {.run = {.problem = error.what()}};
    }
  };
  folder.failing = write(finding.test_case, finding.violation, folder.path);
  if (const auto& passing = minimum.explanation.nearest_passing) {
    settings = {"passing", true, settings.attempts, deadline};
    if (!finding.earlier.empty()) checker.rest();
    folder.passing = write(passing->test_case, finding.violation, folder.path);
  }
  checker.rest();
  if (!verify) return;
  const double seconds =
      kSecondsToRun + 2 * deadline + harness_for(finding.test_case.target).cost(finding.test_case) * 1e-7;
  build_and_run(workers.settings(), {&folder.failing, &folder.passing}, seconds);
  const std::string_view tool = sanitizer_tool_for(finding.violation);
  if (!tool.empty() && harness_for(finding.test_case.target).target().device == DeviceKind::gpu &&
      folder.failing.run.status) {
    // The repro of a crash has no guard bands, which the tool would take for a part of the operands. Its
    // kernels stand at the same lines.
    const fs::path scratch = folder.path / ".sanitized";
    settings = {
        .deadline = deadline, .remarks = remarks_on(finding, environment), .earlier = finding.earlier};
    const std::string symptom =
        guard_page_in(finding.violation.symptom) ? finding.violation.symptom : "fault";
    const Repro bare = write(finding.test_case, {.kind = Kind::crash, .symptom = symptom}, scratch);
    checker.rest();
    if (!bare.source.empty())
      folder.sanitizer = first_sanitizer_error(run_sanitized(workers.settings(), bare.source, tool, seconds));
    fs::remove_all(scratch);
  }
  if (!folder.failing.run.passes()) return;

  // The smallest case's repro did not show the flaky bug, so try larger cases. Each is written to a scratch
  // folder, and replaces the repro only if it shows the bug.
  const fs::path trial = folder.path / ".trial";
  for (const Finding& larger : minimum.larger_cases) {
    settings = {.attempts = attempts, .deadline = deadline, .remarks = remarks_on(larger, environment)};
    Repro repro = write(larger.test_case, larger.violation, trial);
    checker.rest();
    build_and_run(workers.settings(), {&repro}, seconds);
    folder.is_larger = repro.run.shows_bug();
    if (folder.is_larger) {
      fs::copy(trial, folder.path, fs::copy_options::recursive | fs::copy_options::overwrite_existing);
      folder.failing.run = repro.run;
    }
    fs::remove_all(trial);
    if (folder.is_larger) return;
  }
}

// The smallest case often has one bad element, so the case as it was found shows the pattern better.
void add_profiles(const Minimum& minimum, Workers& workers, ReproDetails& details) {
  const Case& test_case = minimum.finding.test_case;
  const Violation& violation = minimum.finding.violation;
  if (!minimum.finding.earlier.empty()) {
    details.smallest.problem = details.as_found.problem = "it fails only after earlier calls";
    return;
  }
  details.smallest = profile_in_worker(workers, test_case, violation);
  const Case& original = minimum.original;
  if (original.target != test_case.target || original.dims == test_case.dims) {
    details.as_found.problem =
        original.target == test_case.target ? "it has the same size" : "it was a pipeline";
  } else if (harness_for(test_case.target).cost(original) > kCostliestProfileAsFound) {
    details.as_found.problem = "it is too large to run again";
  } else {
    details.as_found = profile_in_worker(workers, original, violation);
  }
}

void add_summary(const Minimum& minimum, const ReproFolder& folder, ReproDetails& details) {
  details.explanation = minimum.explanation.summary();
  details.sanitizer = folder.sanitizer;
  for (const Factor& factor : minimum.explanation.factors) {
    details.factors.push_back(factor.sentence());
    details.probes[factor.name] = {factor.fails, factor.passes};
  }
  details.original_hash = case_hash(to_json(minimum.original));
  details.verified = folder.failing.run.shows_bug();
  details.status = folder.failing.source.empty() ? folder.failing.run.problem : folder.status();
  if (const auto& passing = minimum.explanation.nearest_passing) details.passing_change = passing->change;
  for (const auto& [name, value] : minimum.original.dims)
    details.found_at += fmt::format("{}{}={}", details.found_at.empty() ? "" : " ", name, with_commas(value));
}

std::string status_of(const Repro& repro, bool as_expected, std::string_view expectation) {
  const ReproRun& run = repro.run;
  const char* done = repro.source.extension() == ".py" ? "run" : "built and run";
  if (as_expected) return fmt::format("verified: it was {}, and {}", done, expectation);
  return "unverified: " +
         (run.status ? fmt::format("it was {}, but exits with {}{}", done, *run.status,
                                   run.output.find(kReproVerdict) == std::string::npos && *run.status != 0
                                       ? " before its verdict"
                                       : "")
                     : run.problem);
}

}  // namespace

std::string ReproFolder::status() const {
  return status_of(
      failing, failing.run.shows_bug(),
      is_larger ? "shows the bug, but only in a larger case, which its second line names" : "shows the bug");
}

std::string ReproFolder::passing_status() const {
  return status_of(passing, passing.run.passes(), "exits with 0");
}

std::string describe_rate(const Finding& finding) {
  const Rate rate = finding.rate;
  const bool compares = finding.violation.kind == Kind::nondeterministic;
  if (rate.tries == 0 || (!rate.is_flaky() && !compares)) return "";
  return fmt::format("{} in {} of {} ({:.3g}%)", compares ? "differs" : "fails", with_commas(rate.hits),
                     with_commas(rate.tries) + (compares ? " pairs of runs" : " checks"), 100 * rate.share());
}

ReproFolder write_repro_folder(Minimum& minimum, const fs::path& path, Workers& workers, bool verify) {
  Case& test_case = minimum.finding.test_case;
  keep_arrays_in(path, "", test_case);
  Json case_file = with_files_relative_to(path, to_json(test_case));
  if (!minimum.finding.earlier.empty()) case_file[kEarlierCalls] = to_json(minimum.finding.earlier);
  write_file_atomically(path / "case.json", file_text(case_file));
  write_file_atomically(path / "finding.json",
                        file_text(with_files_relative_to(path, finding_json(minimum.finding))));
  if (auto& passing = minimum.explanation.nearest_passing) {
    keep_arrays_in(path, "passing.", passing->test_case);
    write_file_atomically(path / "passing.json",
                          file_text(with_files_relative_to(path, to_json(passing->test_case))));
  }
  std::vector<std::string> arrays;
  const Op& op = harness_for(test_case.target).op();
  for (const int operand : inputs_of(op, test_case)) {
    const std::string name = test_case.operands[operand].name + ".npy";
    if (!test_case.operands[operand].file) {
      if (element_count(op.geometry(test_case, operand).shape) > kMostElementsInNpy) continue;
      write_file_atomically(path / name, input_as_npy(test_case, operand));
    }
    arrays.push_back("`" + name + "`");
  }

  const Json environment = environment_of(minimum.finding);
  ReproFolder folder{.path = path};
  folder.failing.run.problem = folder.passing.run.problem = "the work was interrupted";
  ReproDetails details;
  details.smallest.problem = details.as_found.problem = "the work was interrupted";
  try {
    write_programs(minimum, environment, workers, verify, folder);
    if (minimum.ending != Ending::interrupted) add_profiles(minimum, workers, details);
  } catch (const Interrupted&) {
    folder.interrupted = true;
  }
  add_summary(minimum, folder, details);
  write_file_atomically(path / kReproDetailsFile, compact_text(to_json(details)) + "\n");
  write_file_atomically(path / "report.md", bug_report(minimum, folder, environment, arrays));
  return folder;
}

}  // namespace ulpfuzz
