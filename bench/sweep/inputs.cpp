#include "bench/sweep/inputs.hpp"

#include <fmt/core.h>

#include "core/names.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz::bench {

bool is_unary(const Op& op) {
  const OpSchema& schema = op.schema();
  const std::vector<OperandSpec>& operands = schema.operands;
  return operands.size() == 2 && operands[0].access == Access::input &&
         operands[1].access == Access::output && operands[0].axes == operands[1].axes &&
         schema.derived_dims.empty() && op.budget_source() == BudgetSource::proven &&
         std::ranges::count(schema.dims, DimRole::reduction, &DimSpec::role) == 0;
}

std::vector<DType> sweepable_dtypes(const Harness& harness) {
  std::vector<DType> dtypes;
  for (const Signature& signature : harness.signatures()) {
    const DType dtype = signature.front();
    if (size_of(dtype) <= 4 && !is_integer(dtype) && signature == harness.usual_signature(dtype))
      dtypes.push_back(dtype);
  }
  return dtypes;
}

InputRange parse_input_range(std::string_view text) {
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos)
    throw InputError(fmt::format("expected LOW:HIGH, such as 1:2 or :0, got {}", quoted_text(text)));
  const auto end = [](std::string_view typed, double otherwise) {
    return trimmed(typed).empty() ? otherwise : parse_real(typed);
  };
  const InputRange range{end(text.substr(0, colon), -HUGE_VAL), end(text.substr(colon + 1), HUGE_VAL)};
  if (std::isnan(range.low) || std::isnan(range.high)) throw InputError("an end cannot be NaN");
  if (range.low > range.high) throw InputError(fmt::format("{} is above {}", range.low, range.high));
  return range;
}

std::vector<PatternRun> pattern_runs(const SweepJob& job, Index longest) {
  const auto sign_bit = static_cast<Index>(format_of(job.dtype).sign_bit());
  std::vector<PatternRun> runs;
  const auto add = [&](Index first, Index last) {
    for (; first <= last; first += runs.back().count)
      runs.push_back({first, std::min(last + 1, (first / longest + 1) * longest) - first});
  };
  if (!job.range) {
    add(0, 2 * sign_bit - 1);
    return runs;
  }
  const auto magnitude = [&](double value) {
    return static_cast<Index>(encode(job.dtype, std::fabs(value)));
  };
  const auto [low, high] = *job.range;
  if (high >= 0) add(low > 0 ? magnitude(low) : 0, magnitude(high));
  if (std::signbit(low)) add(sign_bit + (high < 0 ? magnitude(high) : 0), sign_bit + magnitude(low));
  return runs;
}

Sweep unmeasured_sweep(const Harness& harness, const SweepJob& job) {
  const Target& target = harness.target();
  Sweep sweep{.target = target.name,
              .op = target.op,
              .device = std::string(name_of(target.device)),
              .dtype = std::string(name_of(job.dtype)),
              .range = job.range ? fmt::format("{}:{}", job.range->low, job.range->high) : "",
              .status = RowStatus::skipped,
              .reason = "the run ended before it was swept"};
  sweep.name = fmt::format("{}/{}{}{}", sweep.target, sweep.dtype, job.range ? "/" : "", sweep.range);
  return sweep;
}

}  // namespace ulpfuzz::bench
