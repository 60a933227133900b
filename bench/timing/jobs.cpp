#include "bench/timing/jobs.hpp"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "bench/timing/shapes.hpp"
#include "core/case_json.hpp"
#include "core/random.hpp"

namespace ulpfuzz::bench {
namespace {

// Costs are in modelled nanoseconds. They assume plain loops and the default number of repetitions.
constexpr double kCpuAllowance = 30e9;
constexpr double kCallsPerJob = 12;
constexpr double kCostPerOperation = 1;
constexpr double kCostPerByte = 1;

template <class Value>
std::string settings_text(const std::vector<Setting<Value>>& settings) {
  std::string text;
  for (const auto& [name, value] : settings)
    text += fmt::format("{}{}={}", text.empty() ? "" : ",", name, value);
  return text;
}

std::string dtype_text(const Harness& harness, const Case& test_case) {
  Signature signature;
  std::vector<std::string_view> names;
  for (const Operand& operand : test_case.operands) {
    signature.push_back(operand.dtype);
    names.push_back(name_of(operand.dtype));
  }
  // A list ends before the operands that are opt-in, if those have their usual dtypes.
  const std::vector<OperandSpec>& specs = harness.op().schema().operands;
  const Signature usual = harness.usual_signature(signature.front());
  for (std::size_t i = names.size() - 1; specs[i].opt_in && signature[i] == usual[i]; --i) names.pop_back();
  if (signature == usual) names.resize(1);
  return fmt::format("{}", fmt::join(names, ","));
}

std::string hash_of_inputs(Case test_case, const std::string& op) {
  test_case.op = op;
  test_case.target.clear();
  test_case.options.clear();
  test_case.axes.clear();
  for (Operand& operand : test_case.operands) {
    operand.layout = {.broadcast = operand.layout.broadcast};
    operand.memory_of.clear();
  }
  return fmt::format("{:016x}", hash_text(compact_text(to_json(test_case))));
}

// A file's name may hold anything, and a row's must be one line of UTF-8 in which '/' parts the fields.
std::string fit_for_a_name(std::string text) {
  const auto is_unfit = [](unsigned char letter) { return letter < ' ' || letter == 0x7f || letter == '/'; };
  std::ranges::replace_if(text, is_unfit, '_');
  return Json::parse(compact_text(text)).get<std::string>();
}

double cpu_cost(const Job& job) {
  const Harness& harness = harness_for(job.test_case.target);
  if (harness.target().device != DeviceKind::cpu) return 0;
  const Work work = work_of(harness, job.test_case);
  return harness.cost(job.test_case) +
         kCallsPerJob * (work.operations * kCostPerOperation + work.bytes * kCostPerByte);
}

}  // namespace

Row named_for(const Job& job, Row row) {
  const Case& test_case = job.test_case;
  const Harness& harness = harness_for(test_case.target);
  std::vector<Setting<std::string>> options = test_case.options;
  const Case usual = harness.default_case();
  std::erase_if(options, [&](const auto& option) { return std::ranges::count(usual.options, option) > 0; });

  row.target = test_case.target;
  row.op = harness.op().name_in_results();
  row.device = name_of(harness.target().device);
  row.dims = settings_text(test_case.dims);
  row.shape = job.shape.empty() ? row.dims : fit_for_a_name(job.shape);
  row.dtype = dtype_text(harness, test_case);
  row.options = settings_text(options);
  const Case used = harness.op().without_unused_features(test_case);
  row.input_hash = hash_of_inputs(used, row.op);
  row.case_text = compact_text(to_json(used));
  row.name =
      fmt::format("{}/{}/{}{}{}", row.target, row.shape, row.dtype, options.empty() ? "" : "/", row.options);
  return row;
}

Row unmeasured_row(const Job& job) {
  return named_for(job, {.status = RowStatus::skipped, .reason = std::string(kNotReached)});
}

void make_names_unique(std::vector<Job>& jobs) {
  std::set<std::pair<std::string, std::string>> seen;
  std::set<std::string> names;
  std::map<std::string, Index> uses;
  std::vector<Job> kept;
  for (Job& job : jobs) {
    const Row row = unmeasured_row(job);
    if (!seen.emplace(row.name, row.case_text).second) continue;
    for (std::string name = row.name; !names.insert(name).second; name = unmeasured_row(job).name)
      job.shape = fmt::format("{}.{}", row.shape, ++uses[row.name] + 1);
    kept.push_back(std::move(job));
  }
  jobs = std::move(kept);
}

Index keep_quick_cpu_jobs(std::vector<Job>& jobs) {
  const auto always_stays = [](const Job& job) { return job.shape == "small" || job.shape == "square"; };
  // Jobs of equal cost stay or go together, so that the targets of one op can still be compared.
  std::map<double, double> total_by_cost;
  for (const Job& job : jobs) total_by_cost[always_stays(job) ? 0 : cpu_cost(job)] += cpu_cost(job);
  double total = 0;
  double costliest = 0;
  for (const auto& [cost, sum] : total_by_cost) {
    total += sum;
    if (total <= kCpuAllowance) costliest = cost;
  }
  return static_cast<Index>(
      std::erase_if(jobs, [&](const Job& job) { return !always_stays(job) && cpu_cost(job) > costliest; }));
}

}  // namespace ulpfuzz::bench
