#include "bench/compare/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/names.hpp"

namespace ulpfuzz::bench {
namespace {

// Even a correctly rounded result can be this far off, so changes below it are ignored.
constexpr double kRoundingUlp = 0.5;

// If a row was already wrong and its error grows by this factor, it is taken to have a new defect.
constexpr double kGrowthOfNewDefect = 8;

constexpr Spelling<Bits> kBits[] = {
    {"unknown", Bits::unknown}, {"same", Bits::same}, {"differ", Bits::differ}, {"vary", Bits::vary}};

double growth(double before, double after) {
  return before == after ? 1 : std::max(after, kRoundingUlp) / std::max(before, kRoundingUlp);
}

Bits compare_bits(const Row& before, const Row& after) {
  if (before.output_hash.empty() || after.output_hash.empty()) return Bits::unknown;
  if (!before.repeatable) return Bits::vary;
  return after.repeatable && before.output_hash == after.output_hash ? Bits::same : Bits::differ;
}

void measure_change(RowChange& change, const Gate& gate) {
  const Row& before = *change.before;
  const Row& after = *change.after;
  change.inputs_differ =
      before.input_hash != after.input_hash && !before.input_hash.empty() && !after.input_hash.empty();
  if (change.inputs_differ) return;
  change.setup_differs = before.case_text != after.case_text;
  if (before.can_be_ranked() && after.can_be_ranked())
    change.speed = speed_change(*before.timing, *after.timing, gate.noise_floor);
  if (before.errors && after.errors) {
    change.error_growth = std::max(growth(before.errors->max_ulp, after.errors->max_ulp),
                                   growth(before.errors->p99_ulp, after.errors->p99_ulp));
  }
  change.bits = compare_bits(before, after);
  if (!before.kernels.empty() && !after.kernels.empty())
    change.same_kernels = before.kernels == after.kernels;
}

void apply_thresholds(RowChange& change, const Gate& gate) {
  std::vector<std::string>& failures = change.failures;
  // A slowdown fails even if there are too few repetitions to rule out noise, or such a gate could never
  // fail.
  if (gate.max_slowdown && gate.heeds_speed_of(change) && change.speed->verdict != Speed::within_noise &&
      1 / change.speed->ratio > *gate.max_slowdown) {
    failures.push_back(fmt::format("it takes {:.3g} times as long, and the limit is {:.3g}",
                                   1 / change.speed->ratio, *gate.max_slowdown));
  }
  if (gate.max_error_growth && change.error_growth > gate.max_error_growth) {
    failures.push_back(fmt::format("its error is {:.3g} times as large, and the limit is {:.3g}",
                                   *change.error_growth, *gate.max_error_growth));
  }
  if (gate.same_bits && change.bits == Bits::differ) failures.emplace_back("its output has other bits");
  if (gate.same_kernels && change.same_kernels == false) failures.emplace_back("it launches other kernels");
}

void apply_strictness(RowChange& change) {
  const auto& [before, after] = std::pair(change.before, change.after);
  std::vector<std::string>& failures = change.failures;
  if (change.inputs_differ) failures.emplace_back("its inputs differ");
  if (before != nullptr && before->status == RowStatus::ok) {
    if (after == nullptr) failures.emplace_back("it is missing");
    if (after != nullptr && after->status != RowStatus::ok && !is_defect(*after))
      failures.push_back(fmt::format("it is {}: {}", name_of(after->status), after->reason));
  }
  if (after == nullptr || after->status != RowStatus::ok) return;
  for (const Problem& problem : after->problems) {
    if (before == nullptr || std::ranges::count(before->problems, problem.kind, &Problem::kind) == 0)
      failures.push_back("it has a new hazard: " + problem.summary);
  }
}

// A row that was wrong in one way may now be wrong in another, or crash.
bool has_new_defect(const Row* before, const Row& after) {
  if (!is_defect(after)) return false;
  if (before == nullptr || before->status != after.status) return true;
  const auto has_defect = [](const Row& row, const std::string& kind) {
    return std::ranges::any_of(
        row.problems, [&](const Problem& each) { return each.severity == "defect" && each.kind == kind; });
  };
  return std::ranges::any_of(after.problems, [&](const Problem& each) {
    return has_defect(after, each.kind) && !has_defect(*before, each.kind);
  });
}

RowChange compare_pair(const Row* before, const Row* after, const Gate& gate) {
  RowChange change{before, after};
  if (change.in_both()) measure_change(change, gate);
  if (after != nullptr && has_new_defect(before, *after))
    change.failures.push_back("it has a new defect: " + after->reason);
  if (change.error_growth > kGrowthOfNewDefect && is_defect(*before) && is_defect(*after)) {
    change.failures.push_back(
        fmt::format("it was wrong, and its error is now {:.3g} times as large", *change.error_growth));
  }
  apply_thresholds(change, gate);
  if (gate.strict) apply_strictness(change);
  return change;
}

}  // namespace

std::string_view name_of(Bits bits) { return spelling_of(kBits, bits); }

bool is_defect(const Row& row) { return row.status == RowStatus::wrong || row.status == RowStatus::failed; }

bool Gate::heeds_speed_of(const RowChange& change) const {
  return change.speed && (strict || change.speed->verdict != Speed::throttled);
}

bool RowChange::is_change() const {
  return !in_both() || !failures.empty() || inputs_differ || setup_differs ||
         before->status != after->status || bits == Bits::differ || same_kernels == false ||
         (speed && (speed->verdict == Speed::faster || speed->verdict == Speed::slower));
}

double noise_floor_between(std::span<const Row> before, std::span<const Row> after, const Gate& gate) {
  return std::max({std::min(gate.noise_floor, gate.max_slowdown.value_or(gate.noise_floor)),
                   typical_spread(before), typical_spread(after)});
}

std::vector<RowChange> compare_rows(std::span<const Row> before, std::span<const Row> after,
                                    const Gate& gate) {
  Gate applied = gate;
  applied.noise_floor = noise_floor_between(before, after, gate);
  std::map<std::string_view, const Row*> unpaired;
  for (const Row& row : after) unpaired[row.name] = &row;
  std::vector<RowChange> changes;
  for (const Row& row : before) {
    const auto partner = unpaired.extract(row.name);
    changes.push_back(compare_pair(&row, partner ? partner.mapped() : nullptr, applied));
  }
  for (const Row& row : after) {
    if (unpaired.contains(row.name)) changes.push_back(compare_pair(nullptr, &row, applied));
  }
  return changes;
}

std::vector<Row> as_rows(std::span<const Sweep> sweeps) {
  std::vector<Row> rows;
  for (const Sweep& sweep : sweeps) {
    Row& row = rows.emplace_back(Row{.name = sweep.name,
                                     .target = sweep.target,
                                     .op = sweep.op,
                                     .device = sweep.device,
                                     .shape = sweep.range,
                                     .dtype = sweep.dtype,
                                     .status = sweep.status,
                                     .reason = sweep.reason,
                                     .repeatable = true,
                                     .output_hash = sweep.output_hash});
    if (sweep.status != RowStatus::ok && sweep.status != RowStatus::wrong) continue;
    row.errors = {.elements = sweep.inputs,
                  .max_ulp = sweep.max_ulp,
                  .mean_ulp = sweep.mean_ulp,
                  .budget_share = sweep.budget_share};
  }
  return rows;
}

std::vector<Setting<std::vector<std::string>>> differing_facts(std::span<const Facts> environments) {
  std::map<std::string, std::vector<std::string>> by_name;
  for (std::size_t i = 0; i < environments.size(); ++i) {
    for (const auto& [name, value] : environments[i])
      by_name.try_emplace(name, environments.size()).first->second[i] = value;
  }
  std::vector<Setting<std::vector<std::string>>> differing;
  for (const auto& [name, values] : by_name) {
    if (std::ranges::count(values, values.front()) < std::ssize(values)) differing.push_back({name, values});
  }
  return differing;
}

}  // namespace ulpfuzz::bench
