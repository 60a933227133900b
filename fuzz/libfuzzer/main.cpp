// ulpfuzz-libfuzzer: the search as a plain libFuzzer program, with its usual flags and corpus folders.
// It has no supervisor: the first defect ends the process and leaves a crash-* file.
#include <fmt/core.h>

#include <cstdlib>

#include "check/checker.hpp"
#include "core/names.hpp"
#include "core/parallel.hpp"
#include "findings/finding_text.hpp"
#include "fuzz/libfuzzer/driver.hpp"
#include "fuzz/search/selection.hpp"

namespace ulpfuzz {
namespace {

constexpr std::string_view kTargetFlag = "--target=";

[[noreturn]] void fail_input(const std::string& text, const std::string& group) {
  // libFuzzer's -minimize_crash and deduplication read this token.
  fmt::print(stderr, "\n{}DEDUP_TOKEN: {}\nTo see it again: ulpfuzz replay <the crash file named below>\n",
             text, group);
  std::abort();
}

// No target is at fault. With exit(), libFuzzer would still report a crash and save the input.
[[noreturn]] void give_up(const std::exception& error, ExitStatus status) {
  fmt::print(stderr, "ulpfuzz-libfuzzer: {}\n", error.what());
  std::_Exit(status);
}

int run(std::vector<std::string> arguments) {
  // libFuzzer passes over flags with two dashes, and hands them on to the processes that it starts.
  std::vector<std::string> patterns;
  bool strict = false;
  for (const std::string& argument : arguments) {
    if (argument.starts_with(kTargetFlag)) {
      patterns.push_back(argument.substr(kTargetFlag.size()));
    } else if (argument.starts_with("--")) {
      const std::vector<std::string> flags{"--strict", "--target=NAME"};
      if (argument != flags[0])
        throw InputError(std::string(unknown_name("flag", argument, flags).what()) +
                         "; -help=1 lists libFuzzer's");
      strict = true;
    }
  }
  const Selection selection = select_targets(patterns);
  for (const std::string& notice : selection.notices) fmt::print(stderr, "{}\n", notice);

  keep_freed_memory();
  Search search(selection.targets, 0, {});
  Checker checker;
  return run_libfuzzer(
      std::move(arguments), search, [&](const Search::Batch& batch, std::span<std::uint8_t> counters) {
        const Case& test_case = batch.first;
        Outcome outcome;
        try {
          outcome = checker.check(*batch.harness, test_case, Effort::search);
        } catch (const InputError& error) {
          give_up(error, kExitBadInput);
        } catch (const EnvironmentError& error) {
          give_up(error, kExitEnvironment);
        } catch (const std::exception& error) {
          fail_input(
              fmt::format("{}: crash: {}\n{}", test_case.target, error.what(), describe_case(test_case)),
              test_case.target + ".crash");
        }
        for (const Violation& violation : outcome.violations) {
          if (violation.severity == Severity::hazard && !strict) continue;
          fail_input(describe_finding({test_case, violation, outcome.launches}, ""),
                     group_of(test_case.target, violation));
        }
        mark_features(features_of(test_case, batch.size, outcome), counters);
        return batch.harness->cost(test_case);
      });
}

}  // namespace
}  // namespace ulpfuzz

int main(int argc, char** argv) {
  return ulpfuzz::exit_status_of("ulpfuzz-libfuzzer", [&] { return ulpfuzz::run({argv, argv + argc}); });
}
