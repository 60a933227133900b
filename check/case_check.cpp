#include "check/case_check.hpp"

#include <fmt/core.h>

#include "check/bit_comparison.hpp"
#include "check/harm.hpp"
#include "check/untraced.hpp"
#include "core/quantity.hpp"
#include "core/random.hpp"
#include "kernels/runtime/status.hpp"
#include "reference/judge/impact.hpp"
#include "reference/judge/nearest_contract.hpp"

namespace ulpfuzz {
namespace {

// The poison of each rerun (N for NaN, F for finite). If the output follows this irregular order, the poison
// leaks into it; a race would not follow it by chance.
constexpr std::string_view kRerunPoisons = "FNNFNFFNNNFF";
constexpr double kThoroughRerunCost = 1e9;  // modelled nanoseconds
constexpr double kMostThoroughReruns = 32;
constexpr double kRowAloneShareInSearch = 0.25;
constexpr std::pair<GuardPage, double> kGuardPageSharesInSearch[] = {{GuardPage::after, 0.25},
                                                                     {GuardPage::before, 0.05}};
constexpr double kLargestShareOfLastBits = 0x1p-6;  // two steps of bf16

Violation labelled(Violation violation, Kind kind, bool is_defect, std::string symptom, std::string summary) {
  violation.kind = kind;
  violation.severity = is_defect ? Severity::defect : Severity::hazard;
  if (kind == Kind::batch_dependent || !is_defect) violation.impact = Impact::last_bits;
  violation.symptom = std::move(symptom);
  violation.summary = std::move(summary);
  return violation;
}

Violation describe_stray_write(GuardViolation stray_write, const Case& test_case, const Op& op) {
  const bool in_workspace = stray_write.operand == GuardViolation::kWorkspace;
  // Memory that an input shares with an output goes by the output's name, as it may be written.
  for (int output = 0; !in_workspace && output < op.operand_count(); ++output) {
    if (test_case.operands[output].memory_of == test_case.operands[stray_write.operand].name)
      stray_write.operand = output;
  }
  const std::string name = in_workspace ? "the workspace" : test_case.operands[stray_write.operand].name;
  const auto memory = [&](const char* symptom, std::string summary) {
    return labelled({.operand = in_workspace ? "" : name}, Kind::memory, true, symptom, std::move(summary));
  };
  const std::string distance = counted(stray_write.distance, "byte");
  if (stray_write.place == GuardViolation::Place::before) {
    return memory("guard", fmt::format("it writes outside {}, {} before its start", name, distance));
  }
  if (stray_write.place == GuardViolation::Place::after) {
    return memory("guard", fmt::format("it writes outside {}, beginning {} past its end", name, distance));
  }
  if (is_written(op.access(test_case, stray_write.operand))) {
    return memory("guard",
                  fmt::format("it writes between the elements of {}, {} from its start", name, distance));
  }
  return memory("input", fmt::format("it overwrites its input {}, {} from its start", name, distance));
}

class CaseCheck {
 public:
  CaseCheck(const Harness& harness, const Case& test_case, const CheckPlan& plan, Runs& runs,
            const CheckResources& resources)
      : harness_(harness),
        op_(harness.op()),
        case_(test_case),
        plan_(plan),
        resources_(resources),
        runs_(runs) {}

  Outcome run() {
    outcome_.launches = run_guarded(kNanPoison, kFirstRun);
    if (runs_.can_run()) run_guarded(kFinitePoison, kLaterRun);
    // Whatever else is wrong with the outputs follows from that.
    if (std::ranges::count(outcome_.violations, kSideStreamSymptom, &Violation::symptom) > 0) return outcome_;

    std::optional<Violation> difference = compare(Look::for_differences);
    const std::optional<Violation> unstable = difference ? explain(*difference) : rerun_for_chance();
    if (unstable) add(*unstable);
    // Poison in the output would only be reported a second time, as NaN.
    if (unstable && unstable->kind == Kind::memory) return outcome_;

    if (!runs_.inputs()) return outcome_;
    outcome_.accuracy = judge_result(kFirstRun);
    if (unstable && runs_.can_run()) judge_result(kLaterRun);
    note_size_of_difference();
    const bool rows_matter = plan_.always_runs_a_row_alone || runs_.contract().batch_invariant;
    if (!unstable && !outcome_.has_defect() && rows_matter && runs_.can_run()) check_rows_alone();
    if (plan_.uses_guard_pages && !outcome_.has_defect()) run_beside_guard_pages();
    return outcome_;
  }

 private:
  void add(const Violation& violation) {
    const auto is_known = [&](const Violation& other) { return other.same_failure(violation); };
    if (std::ranges::none_of(outcome_.violations, is_known)) outcome_.violations.push_back(violation);
  }

  // Two runs that are both right differ by no more than rounding explains.
  void note_size_of_difference() {
    const bool is_gross = std::ranges::any_of(outcome_.violations, [](const Violation& each) {
      return each.is_classed_by_harm() && each.impact == Impact::gross;
    });
    for (Violation& each : outcome_.violations) {
      if (each.kind != Kind::nondeterministic || is_gross || !each.worst) continue;
      // The run that differed may not be among those that were judged.
      if (std::fabs(each.worst->got - each.worst->expected) <=
          kLargestShareOfLastBits * std::fabs(each.worst->expected))
        each.impact = Impact::last_bits;
    }
  }

  std::vector<Launch> run_guarded(Poison poison, RunResult result) {
    auto [launches, stray_write, fault] = runs_.run(poison, result);
    // A first call may leave work behind that only prepares a library.
    if (fault && (result == kLaterRun || fault->symptom != std::string_view(kSideStreamSymptom)))
      add(labelled({}, Kind::memory, true, fault->symptom, fault->summary));
    if (stray_write) add(describe_stray_write(*stray_write, case_, op_));
    return std::move(launches);
  }

  std::optional<Violation> compare(Look look) const {
    if (!runs_.may_differ()) return std::nullopt;
    return compare_outputs(runs_.tiling(), runs_.outputs(kFirstRun), runs_.outputs(kLaterRun), look);
  }

  Accuracy judge_result(RunResult result) {
    const TileReader inputs = runs_.inputs();
    const TileReader outputs = runs_.outputs(result);
    const std::unique_ptr<Screen> screen = screen_for(resources_.screening, harness_, runs_, result,
                                                      resources_.context, resources_.screen_memory);
    if (const auto format = runs_.contract().input_format;
        format && is_quantized(*format) && !harness_.op().judges_quantizing()) {
      throw InputError(
          fmt::format("misuse: a kernel that quantises to {} is judged by a PyTorch reference, and not as op "
                      "{}; declare it with reference= and inputs=",
                      name_of(*format), harness_.op().schema().name));
    }
    const auto judged_by = [&](const Contract& contract) {
      Judgement judgement = judge(runs_.tiling(), contract, inputs, outputs, plan_.effort, screen.get());
      name_nearest_contract(runs_.tiling(), contract, inputs, outputs, judgement.violations, screen.get());
      measure_impact(runs_.tiling(), contract, inputs, outputs, judgement.violations, screen.get());
      return judgement;
    };
    Judgement judgement = outcome_.launches.empty()
                              ? judge_untraced(harness_.target(), runs_.contract(), judged_by)
                              : judged_by(runs_.contract());
    const bool has_extremes =
        !judgement.violations.empty() && (plan_.has_extreme_source || has_extreme_values(op_, case_));
    for (Violation& violation : judgement.violations) {
      class_by_harm(op_, case_, runs_.contract(), has_extremes, violation);
      add(violation);
    }
    return judgement.accuracy;
  }

  std::optional<Violation> rerun_for_chance() {
    for (int done = 0; done < plan_.reruns; ++done) {
      run_guarded(kNanPoison, kLaterRun);
      if (const auto difference = compare(Look::for_differences))
        return nondeterminism(*difference, runs_.contract());
    }
    return std::nullopt;
  }

  // The first two runs had different poison, so either the kernel is nondeterministic or poison leaked in.
  Violation explain(const Violation& difference) {
    if (!runs_.can_run()) return nondeterminism(difference, runs_.contract());
    if (std::optional<Violation> unwritten = compare(Look::for_poison)) {
      unwritten->worst.reset();
      return labelled(*unwritten, Kind::memory, true, "unwritten", "part of the output is never written");
    }
    const std::uint64_t with_finite_poison = runs_.hash(kLaterRun);
    const std::uint64_t with_nan_poison = runs_.hash(kFirstRun);
    const auto rerun_hash = [&](Poison poison) {
      run_guarded(poison, kLaterRun);
      return runs_.hash(kLaterRun);
    };
    for (const char poison : kRerunPoisons) {
      const bool repeats = poison == 'N' ? rerun_hash(kNanPoison) == with_nan_poison
                                         : rerun_hash(kFinitePoison) == with_finite_poison;
      if (!repeats)
        return nondeterminism(compare(Look::for_differences).value_or(difference), runs_.contract());
    }
    const auto leak = [&](const char* symptom, const char* source) {
      return labelled(difference, Kind::memory, true, symptom,
                      std::string("the result depends on ") + source);
    };
    // Changing the poison of a leaking source should change the result. NaN from another source could hide
    // that, so the change is tried in both directions.
    const auto matters = [&](std::byte Poison::* source) {
      Poison one_finite = kNanPoison;
      Poison one_nan = kFinitePoison;
      std::swap(one_finite.*source, one_nan.*source);
      return rerun_hash(one_finite) != with_nan_poison || rerun_hash(one_nan) != with_finite_poison;
    };
    if (matters(&Poison::output)) return leak("old-output", "what the output held before");
    if (matters(&Poison::workspace)) return leak("workspace", "what the workspace held before");
    if (matters(&Poison::shared))
      return leak(kSharedMemorySymptom, "what an earlier kernel left in shared memory");
    return leak("padding", "memory outside its operands");
  }

  void run_beside_guard_pages() {
    Random random(hash_text("guard page", case_.seed));
    for (const auto& [page, share] : kGuardPageSharesInSearch) {
      if (plan_.effort == Effort::thorough || random.chance(share)) runs_.run_beside(page);
    }
  }

  void check_rows_alone() {
    const auto& dims = op_.schema().dims;
    const auto dim = std::ranges::find(dims, DimRole::row, &DimSpec::role);
    if (dim == dims.end() || case_.dim(dim->name) < 2 || outcome_.accuracy.elements == 0 ||
        !op_.rows_are_independent(case_))
      return;
    const Index last = case_.dim(dim->name) - 1;
    Random random(hash_text("row", case_.seed));
    std::vector<Index> rows{random.between(0, last)};
    if (plan_.effort == Effort::thorough) {
      rows.insert(rows.end(), {0, last});
    } else if (!random.chance(kRowAloneShareInSearch)) {
      return;
    }

    Case alone = case_;
    alone.dim(dim->name) = 1;
    if (is_giant(harness_, alone) || harness_.refusal(alone)) return;
    try {
      HostRuns host_runs(harness_, alone, resources_.context, resources_.row_arena);
      for (const Index row : rows) check_row_alone(host_runs, *dim, row);
    } catch (const UnsupportedCase&) {  // NOLINT(bugprone-empty-catch): then there is nothing to compare
    } catch (const TargetFailure& error) {
      // The finding names the whole case, whose own call succeeded.
      throw TargetFailure(fmt::format("{}; that was in a rerun of one {} alone", error.what(), dim->noun));
    }
  }

  // Outputs that sum over the rows, such as a weight's gradient, rightly change when one row runs alone.
  Tensors without_sums_over_rows(Tensors tensors) const {
    for (int operand = 0; operand < op_.operand_count(); ++operand) {
      if (!op_.axis_with(operand, DimRole::row) && op_.access(case_, operand) == Access::output)
        tensors[operand] = {};
    }
    return tensors;
  }

  void check_row_alone(HostRuns& host_runs, const DimSpec& dim, Index row) {
    Tile tile(op_, case_);
    tile.narrow(static_cast<std::size_t>(&dim - op_.schema().dims.data()), row, 1);
    host_runs.take_inputs(runs_.inputs()(tile));
    host_runs.execute(kNanPoison, kFirstRun);
    std::optional<Violation> difference =
        compare_outputs(op_, case_, without_sums_over_rows(runs_.outputs(kFirstRun)(tile)),
                        resources_.row_arena.outputs(kFirstRun), Look::for_differences);
    if (!difference) return;
    // If two runs of the single row disagree, that is a different bug, and another case will report it.
    host_runs.execute(kFinitePoison, kLaterRun);
    if (compare_outputs(op_, case_, resources_.row_arena.outputs(kFirstRun),
                        resources_.row_arena.outputs(kLaterRun), Look::for_differences))
      return;
    const int operand = case_.operand_number(difference->operand);
    if (const std::optional<int> axis = op_.axis_with(operand, DimRole::row))
      difference->worst.value().at[*axis] = row;
    difference->where = fmt::format("in {} {}, which was rerun alone", dim.noun, with_commas(row + 1));
    const bool promised = runs_.contract().batch_invariant;
    add(labelled(*difference, Kind::batch_dependent, promised, "row-alone",
                 fmt::format("a {}'s bits change when it is computed alone{}", dim.noun,
                             promised ? ", though the target promises that they do not" : "")));
  }

  const Harness& harness_;
  const Op& op_;
  const Case& case_;
  CheckPlan plan_;
  const CheckResources& resources_;
  Runs& runs_;
  Outcome outcome_;
};

}  // namespace

Violation nondeterminism(const Violation& difference, const Contract& contract) {
  const bool promised = contract.deterministic;
  return labelled(difference, Kind::nondeterministic, promised, "bits",
                  promised ? "two runs on the same input differ, though the target promises to repeat"
                           : "two runs on the same input differ, as the target's contract allows");
}

CheckPlan usual_plan(const Harness& harness, const Case& test_case, Effort effort) {
  if (effort == Effort::search) return {};
  return {effort,
          static_cast<int>(std::min(kMostThoroughReruns, kThoroughRerunCost / harness.cost(test_case)))};
}

Outcome apply_checks(const Harness& harness, const Case& test_case, const CheckPlan& plan, Runs& runs,
                     const CheckResources& resources) {
  return CaseCheck(harness, test_case, plan, runs, resources).run();
}

}  // namespace ulpfuzz
