#include "minimize/repro/expectation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/quantity.hpp"
#include "kernels/runtime/status.hpp"
#include "reference/op/tie_breaking.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kFewestRunsToCompare = 500;
constexpr double kSlowestReproOverModel = 30;

// The failing case's element, or the one nearest to it if this case has another shape.
Axes nearest_element(Axes at, const Axes& shape) {
  if (element_count(shape) == 0) throw UnsupportedCase("the output is empty");
  for (int axis = 0; axis < shape.rank(); ++axis) at[axis] = std::min(at[axis], shape[axis] - 1);
  return at;
}

ExpectedElement truth_of_passing_element(const Op& op, const Case& test_case, const Violation& violation,
                                         const Contract& contract, const Tensors& inputs,
                                         const Tensors& outputs) {
  const int output = test_case.operand_number(violation.operand);
  const Axes shape = op.geometry(test_case, output).shape;
  ExpectedElement truth{.at = nearest_element(violation.worst.value().at, shape)};
  const Format format = format_of(test_case.operand(violation.operand).dtype);
  following(op.reference(test_case, inputs, contract), outputs)
      .visit([&]<class Real>(const FastReference<Real>& fast) {
        Expected<Real> expected;
        fast.expect(output, position_of(shape, truth.at), {&expected, 1});
        const Real limit = violation.kind == Kind::spike ? expected.spike : expected.budget;
        const bool truncates = contract.rounding == Rounding::toward_zero;
        truth.value = static_cast<double>(expected.value);
        truth.allowed =
            static_cast<double>(limit + expected.ref_error + std::fabs(expected.value - truth.value) +
                                ulp_at(format, std::fabs(expected.value) + limit) / (truncates ? 1 : 2));
      });
  return truth;
}

ExpectedElement truth_of_failing_element(const WorstElement& worst) {
  // The judge knew the true value to more digits than a double holds. After rounding, the error may seem to
  // be within the bound, so the bound is kept below it.
  const double error = std::fabs(worst.got - worst.expected);
  return {worst.at, worst.expected,
          error > 0 ? std::min(worst.allowed, std::nextafter(error, 0.0)) : worst.allowed};
}

}  // namespace

RowAlone row_alone(const Op& op, const Case& test_case, const Violation& violation) {
  const int output = test_case.operand_number(violation.operand);
  const std::optional<int> axis = op.axis_with(output, DimRole::row);
  if (!axis) throw UnsupportedCase("the output that differs has no rows");
  const Axes at = nearest_element(violation.worst.value().at, op.geometry(test_case, output).shape);
  RowAlone alone{test_case, at[*axis], at, at};
  alone.at_alone[*axis] = 0;
  alone.test_case.dim(std::ranges::find(op.schema().dims, DimRole::row, &DimSpec::role)->name) = 1;
  return alone;
}

ExpectedElement expected_element(const Op& op, const Case& test_case, const Violation& violation,
                                 const ReproSettings& settings, const Contract& contract,
                                 const Tensors& inputs, const std::function<Tensors()>& run) {
  ExpectedElement element = settings.passing
                                ? truth_of_passing_element(op, test_case, violation, contract, inputs, run())
                                : truth_of_failing_element(violation.worst.value());
  const DType dtype = test_case.operand(violation.operand).dtype;
  if (const double stored = round_to(dtype, element.value); !std::isfinite(stored)) {
    element.out_of_range.push_back(stored);
    if (contract.saturates && !std::isnan(element.value))
      element.out_of_range.push_back(std::copysign(max_finite(dtype), element.value));
  }
  return element;
}

Index seconds_until_hang(const Harness& harness, const Case& test_case, const ReproSettings& settings) {
  const double modelled = harness.cost(test_case) * 1e-9;
  return std::llround(std::max(1.0, settings.deadline + modelled * kSlowestReproOverModel));
}

Index runs_to_compare(const ReproSettings& settings) {
  return std::max(settings.attempts, kFewestRunsToCompare);
}

bool is_stray_write(const Violation& violation) {
  return violation.symptom == "guard" || violation.symptom == "input";
}

void require_few(const EarlierCalls& earlier) {
  constexpr std::size_t kMostInAProgram = 16;
  if (earlier.size() > kMostInAProgram)
    throw UnsupportedCase(
        fmt::format("it needs {} different earlier calls; `ulpfuzz replay` makes them", earlier.size()));
}

std::string earlier_call_name(const EarlierCalls& earlier, std::size_t number) {
  return earlier.size() == 1 ? "earlier_call" : fmt::format("earlier_call_{}", number + 1);
}

bool shares_memory(const Harness& harness, const EarlierCall& call, const Case& test_case) {
  const auto is_alike = [](const Placement& one, const Placement& other) {
    return one.access == other.access && one.dtype == other.dtype && one.offset == other.offset &&
           one.memory_of == other.memory_of && one.as_passed().shape == other.as_passed().shape &&
           one.as_passed().strides == other.as_passed().strides;
  };
  return call.same_memory && call.test_case.target == test_case.target &&
         std::ranges::equal(harness.placements(call.test_case), harness.placements(test_case), is_alike);
}

std::string repro_title(const Case& test_case, const Violation& violation, const ReproSettings& settings) {
  std::vector<std::string> dims;
  for (const auto& [name, value] : test_case.dims) dims.push_back(fmt::format("{}={}", name, value));
  if (!test_case.axes.empty()) dims.emplace_back("in the axes");
  for (const auto& [name, value] : fitted_axes(test_case)) dims.push_back(fmt::format("{}={}", name, value));
  return fmt::format(
      "{} at {}{}: {}.", test_case.target, fmt::join(dims, " "),
      settings.earlier.empty() ? "" : ", after " + counted(call_count(settings.earlier), "earlier call"),
      settings.passing ? "the nearest case that passes" : violation.summary);
}

}  // namespace ulpfuzz
