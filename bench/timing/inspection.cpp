#include "bench/timing/inspection.hpp"

#include <fmt/core.h>

#include "bench/timing/error_figures.hpp"
#include "check/bit_comparison.hpp"
#include "check/demangle.hpp"
#include "kernels/runtime/status.hpp"
#include "reference/judge/nearest_contract.hpp"

namespace ulpfuzz::bench {
namespace {

// Beyond one rerun, a case gets as many as fit in these modelled nanoseconds.
constexpr double kRerunAllowance = 0.3e9;
constexpr double kMostReruns = 8;

struct Reruns {
  std::optional<Violation> difference;
  bool by_chance = false;  // two runs differed that had the same poison
  bool writes_outside = false;
};

// The poison alternates, so that what leaks into the result shows as a difference too.
Reruns rerun(const Harness& harness, const Case& test_case, Execution& execution, const Arena& arena) {
  Reruns seen{.writes_outside = arena.find_stray_write(kFirstRun).has_value()};
  const auto reruns =
      static_cast<int>(std::clamp(kRerunAllowance / harness.cost(test_case), 1.0, kMostReruns));
  const auto difference_with = [&](Poison poison) {
    execution.run(poison, kLaterRun);
    seen.writes_outside = seen.writes_outside || arena.find_stray_write(kLaterRun);
    return compare_outputs(harness.op(), test_case, arena.outputs(kFirstRun), arena.outputs(kLaterRun),
                           Look::for_differences);
  };
  for (int done = 0; done < reruns && !seen.difference; ++done)
    seen.difference = difference_with(done % 2 == 0 ? kFinitePoison : kNanPoison);
  seen.by_chance = seen.difference && difference_with(kNanPoison);
  return seen;
}

bool has_memory_fault(const std::vector<Violation>& violations) {
  return std::ranges::count(violations, Kind::memory, &Violation::kind) > 0;
}

// The checker tells a leak from chance. What it does not see again still counts.
std::vector<Violation> explain_reruns(const Reruns& seen, const Case& test_case, const Contract& contract) {
  std::vector<Violation> found;
  if (seen.writes_outside || (seen.difference && !seen.by_chance))
    found = Checker().check(test_case, Effort::search).violations;
  std::erase_if(found, [](const Violation& each) { return each.kind != Kind::memory; });
  if (!found.empty()) return found;
  if (seen.difference) found.push_back(nondeterminism(*seen.difference, contract));
  if (seen.writes_outside)
    found.push_back({Kind::memory, Severity::defect, "guard", "in some runs it writes outside its outputs"});
  return found;
}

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

Row Inspector::inspect(const Case& test_case) {
  const Harness& harness = harness_for(test_case.target);
  if (const auto reason = harness.refusal(test_case)) throw UnsupportedCase(*reason);
  const DeviceKind device = harness.target().device;
  std::optional<Arena>& arena = arenas_.at(static_cast<std::size_t>(device));
  if (!arena) arena.emplace(context_.queue(device));
  return inspect_in(*arena, harness, test_case);
}

Row Inspector::inspect_in(Arena& arena, const Harness& harness, const Case& test_case) {
  const Op& op = harness.op();
  Execution execution(harness, test_case, context_, arena);
  const Contract& contract = execution.contract();
  execution.make_inputs();

  Row row{.promises_to_repeat = contract.deterministic};
  for (const Launch& launch : execution.run(kNanPoison, kFirstRun)) {
    const std::string kernel = demangled(launch.kernel);
    if (std::ranges::count(row.kernels, kernel) == 0) row.kernels.push_back(kernel);
  }
  const Reruns seen = rerun(harness, test_case, execution, arena);
  std::vector<Violation> violations = explain_reruns(seen, test_case, contract);

  const Tensors inputs = arena.inputs();
  const Tensors outputs = arena.outputs(kFirstRun);
  MeasuredErrors errors = measure_errors(op, test_case, contract, inputs, outputs);
  // Poison in the output would only be reported a second time, as NaN.
  if (errors.needs_judge && !(seen.difference && has_memory_fault(violations))) {
    Judgement judgement = judge(op, test_case, contract, inputs, outputs, Effort::search);
    name_nearest_contract(op, test_case, contract, inputs, outputs, judgement.violations);
    violations.insert(violations.begin(), judgement.violations.begin(), judgement.violations.end());
    errors.figures.undecided = judgement.accuracy.undecided;
  }
  for (const Violation& violation : violations) add_violation(violation, row);
  if (row.status == RowStatus::ok && errors.figures.undecided == errors.figures.elements) {
    row.status = RowStatus::unsupported;
    row.reason = "its contract and these values leave no element that can be judged";
  }
  row.errors = std::move(errors.figures);
  row.repeatable = !seen.difference;
  row.output_hash = fmt::format("{:016x}", hash_outputs(op, test_case, outputs));
  return row;
}

}  // namespace ulpfuzz::bench
