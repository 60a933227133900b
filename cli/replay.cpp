#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/verdict.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"
#include "fuzz/campaign/selection.hpp"
#include "fuzz/check/subject.hpp"

namespace ulpfuzz::cli {
namespace {

namespace fs = std::filesystem;

struct Input {
  fs::path path;
  Case item;
};

// libFuzzer names a corpus file by its SHA-1, and puts a word such as "crash-" before that of a failure.
bool is_case_file(const fs::path& path) {
  const std::string name = path.filename().string();
  constexpr std::size_t kHashLength = 40;
  const bool from_libfuzzer =
      name.starts_with("crash-") ||
      (name.size() >= kHashLength &&
       name.find_first_not_of("0123456789abcdef", name.size() - kHashLength) == std::string::npos);
  const std::string extension = folded(path.extension().string());
  return !name.starts_with('.') && (from_libfuzzer || extension == ".json" || extension == ".jsonc");
}

bool is_campaign(const fs::path& folder) {
  return fs::is_directory(folder / "findings") || fs::exists(folder / "worker.log");
}

// Of a campaign, only the findings: its corpus, hits and summaries are not what a person means.
void collect_files(const fs::path& folder, std::vector<fs::path>& files) {  // NOLINT(misc-no-recursion)
  const bool campaign = is_campaign(folder);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (campaign && (name == "corpus" || name == "hits" || name.starts_with("summary-"))) continue;
    if (entry.is_directory() && !entry.is_symlink() && !name.starts_with('.'))
      collect_files(entry.path(), files);
    if (entry.is_regular_file() && is_case_file(entry.path())) files.push_back(entry.path());
  }
}

// Everything is read before anything runs, so that a mistake is reported at once. A folder may hold cases
// for other machines, and those are skipped; a file that is named must be able to run.
void read_inputs(const fs::path& path, std::vector<Input>& inputs, Index& skipped) {
  const auto read = [&](const fs::path& file) {
    Case item = read_case_file(file);
    require_device(subject_named(item.target).target());
    inputs.push_back({file, std::move(item)});
  };
  if (std::error_code unreadable; !fs::is_directory(path, unreadable)) return read(path);
  std::vector<fs::path> files;
  collect_files(path, files);
  if (files.empty())
    throw InputError(path.string() + ": the folder holds no finding, Case file or crash-* file");
  std::ranges::sort(files);
  for (const fs::path& file : files) {
    try {
      read(file);
    } catch (const EnvironmentError& error) {
      fmt::print(stderr, "Skipped {}: {}\n", file.string(), error.what());
      ++skipped;
    }
  }
}

}  // namespace

int run_replay(const CommonFlags& common, const std::vector<std::string>& paths) {
  IsolatedChecker checker(deadline_of(common));
  std::vector<Input> inputs;
  Index skipped = 0;
  for (const std::string& path : paths) read_inputs(path, inputs, skipped);
  if (common.repro && inputs.size() > 1)
    throw InputError("--repro takes one case, not " + with_commas(std::ssize(inputs)));

  Tally tally;
  std::vector<Finding> findings;
  for (const auto& [path, item] : inputs) {
    const Outcome outcome = checker.check(item);
    tally.add(outcome);
    if (outcome.status != Status::judged) {
      fmt::print(stderr, "Not checked, {}: {}: {}\n", name_of(outcome.status), path.string(), outcome.reason);
    } else if (outcome.violations.empty() && !common.json) {
      fmt::print("{}: {}\n", outcome.accuracy.all_undecided() ? "undecided" : "passes", path.string());
    }
    for (const Violation& violation : outcome.violations) {
      print_finding(common, findings.emplace_back(Finding{item, violation, outcome.launches, path}));
    }
  }
  const fs::path repro = write_requested_repro(common, checker, findings);

  if (common.json) {
    Json json = results_json(tally, findings, repro);
    json["skipped"] = skipped;
    fmt::print("{}", readable_text(json));
  } else {
    const Index unchecked = skipped + tally.unsupported + tally.out_of_memory;
    fmt::print("{} replayed{}: {}.\n", counted(tally.cases, "case"),
               unchecked > 0 ? fmt::format(", {} not checked", with_commas(unchecked)) : "",
               count_findings(findings));
  }
  if (fails_the_run(common, findings)) return kExitFindings;
  if (checked_something(tally)) return kExitClean;
  if (skipped + tally.out_of_memory > 0) throw EnvironmentError("nothing was checked");
  throw InputError("nothing was checked: the cases are unsupported, or every element is undecided");
}

}  // namespace ulpfuzz::cli
