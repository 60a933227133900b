#include "bench/timing/inspection.hpp"

#include <fmt/core.h>

#include "bench/timing/error_figures.hpp"
#include "check/bit_comparison.hpp"
#include "check/demangle.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz::bench {
namespace {

// Beyond the two runs of every check, a case gets as many as fit in these modelled nanoseconds.
constexpr double kRerunAllowance = 0.3e9;
constexpr double kMostReruns = 7;

}  // namespace

void add_violation(const Violation& violation, Row& row) {
  const std::string summary =
      violation.summary + (violation.where.empty() ? "" : " (" + violation.where + ")");
  row.problems.push_back(
      {std::string(name_of(violation.kind)), std::string(name_of(violation.severity)), summary});
  if (violation.severity != Severity::defect || row.status != RowStatus::ok) return;
  const bool ended = violation.kind != Kind::crash && violation.kind != Kind::hang;
  row.status = ended ? RowStatus::wrong : RowStatus::failed;
  row.reason = summary;
}

Row inspect_case(Checker& checker, const Harness& harness, const Case& test_case) {
  const auto reruns = static_cast<int>(std::min(kRerunAllowance / harness.cost(test_case), kMostReruns));
  const auto [outcome, contract, inputs, outputs] =
      checker.check_and_show(harness, test_case, {.reruns = reruns, .always_runs_a_row_alone = false});
  if (outcome.status == Status::unsupported) throw UnsupportedCase(outcome.reason);
  if (outcome.status == Status::out_of_memory) throw MemoryExhausted(outcome.reason);
  Row row{.promises_to_repeat = contract.deterministic};
  for (const Violation& violation : outcome.violations) add_violation(violation, row);
  if (outputs.empty()) return row;  // the call failed
  for (const Launch& launch : outcome.launches) {
    const std::string kernel = demangled(launch.kernel);
    if (std::ranges::count(row.kernels, kernel) == 0) row.kernels.push_back(kernel);
  }
  const std::unique_ptr<Runs> runs = finished_runs(harness.op(), test_case, contract, {inputs, outputs});
  row.errors = measure_errors(harness.op(), test_case, contract, inputs, outputs,
                              checker.screen_of(harness, *runs).get());
  row.errors->undecided = outcome.accuracy.undecided;
  if (row.status == RowStatus::ok && row.errors->undecided == row.errors->elements) {
    row.status = RowStatus::unsupported;
    row.reason = "its contract and these values leave no element that can be judged";
  }
  // Runs also differ where poison gets into the result.
  row.repeatable = std::ranges::none_of(outcome.violations, [](const Violation& each) {
    return each.kind == Kind::nondeterministic || (each.kind == Kind::memory && each.bad_elements > 0);
  });
  row.output_hash = fmt::format("{:016x}", hash_outputs(harness.op(), test_case, outputs));
  return row;
}

}  // namespace ulpfuzz::bench
