#include "check/profile/measurement.hpp"

#include <mutex>

#include "check/runs.hpp"
#include "core/parallel.hpp"
#include "reference/judge/element_verdict.hpp"
#include "reference/op/tie_breaking.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kProfileTile = Index{1} << 15;
constexpr double kCostOfProfileRetries = 2e9;  // modelled nanoseconds
constexpr double kMostProfileRuns = 64;

// Adds up the errors of single elements. Tiles are measured side by side, and only added under the lock.
class ProfileBuilder {
 public:
  ProfileBuilder(const Op& op, int operand, const Axes& shape, Yardstick yardstick)
      : shape_(shape),
        profile_{.operand = op.schema().operands[operand].name,
                 .yardstick = yardstick,
                 .good_by_ulp = std::vector<Index>(kProfileUlpClasses),
                 .bad_by_ulp = std::vector<Index>(kProfileUlpClasses)} {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] < 2) continue;
      AxisProfile along{op.dim_on(operand, axis).noun, op.axis_with(operand, DimRole::row) == axis,
                        shape[axis]};
      along.bands.resize(static_cast<std::size_t>((along.extent - 1) / along.band_width() + 1));
      profile_.axes.push_back(std::move(along));
      axis_numbers_.push_back(axis);
    }
  }

  // `measure_tile(first, errors)` fills in a band for each element.
  template <class MeasureTile>
  ErrorProfile build(MeasureTile measure_tile) {
    std::mutex mutex;
    parallel_for(element_count(shape_), kProfileTile, [&](Index first, Index count) {
      std::vector<ErrorBand> errors(static_cast<std::size_t>(count));
      measure_tile(first, std::span(errors));
      const std::scoped_lock lock(mutex);
      Axes at = coordinates_at(shape_, first);
      for (const ErrorBand& error : errors) {
        add(at, error);
        for (int axis = shape_.rank() - 1; axis >= 0 && ++at[axis] == shape_[axis]; --axis) at[axis] = 0;
      }
    });
    return profile_;
  }

 private:
  static std::size_t ulp_class(double ulp) {
    if (ulp <= 0.5) return 0;
    return static_cast<std::size_t>(std::min(std::ceil(std::log2(ulp)) + 1, double{kProfileUlpClasses - 1}));
  }

  void add(const Axes& at, const ErrorBand& error) {
    if (error.nonfinite > 0) {
      ++profile_.nonfinite;
    } else {
      ++(error.bad > 0 ? profile_.bad_by_ulp : profile_.good_by_ulp)[ulp_class(error.max_ulp)];
    }
    for (std::size_t i = 0; i < axis_numbers_.size(); ++i) {
      AxisProfile& along = profile_.axes[i];
      const Index coordinate = at[axis_numbers_[i]];
      along.bands[coordinate / along.band_width()].merge(error);
      if (error.bad == 0) continue;
      along.first_bad = along.first_bad < 0 ? coordinate : std::min(along.first_bad, coordinate);
      along.last_bad = std::max(along.last_bad, coordinate);
    }
  }

  Axes shape_;
  std::vector<int> axis_numbers_;
  ErrorProfile profile_;
};

std::vector<double> tile_of(const TensorView& tensor, Index first, std::size_t count) {
  std::vector<double> values(count);
  tensor.read(first, values);
  return values;
}

// Uses only the fast reference, so an element too near its limit for that to decide counts as good.
template <class Real>
ErrorBand error_against_truth(const ElementRule<Real>& rule, double got, const Expected<Real>& expected,
                              Yardstick yardstick) {
  const auto measure = rule.measure(got, expected);
  const auto [verdict, error, rounding] = measure;
  if (verdict == Verdict::spurious_nonfinite || verdict == Verdict::lost_nonfinite)
    return {.bad = 1, .nonfinite = 1};
  if (!(error > 0)) return {};
  Real limit = expected.budget;
  bool is_bad = verdict == Verdict::outside_budget;
  if (yardstick == Yardstick::spike_threshold) {
    limit = expected.spike;
    is_bad = is_failure(verdict);
  } else if (yardstick == Yardstick::typical_error) {
    limit = expected.typical;
    is_bad = rule.exceeds_typical(measure, expected);
  }
  return {static_cast<double>(error / rule.ulp(expected.value)),
          static_cast<double>(error / (limit + rounding)), is_bad};
}

Yardstick yardstick_of(const Violation& violation) {
  if (is_above_typical(violation)) return Yardstick::typical_error;
  return violation.kind == Kind::spike ? Yardstick::spike_threshold : Yardstick::budget;
}

ErrorProfile profile_against_truth(const Op& op, const Case& test_case, const Contract& contract,
                                   const Arena& arena, int operand, Yardstick yardstick) {
  const Tensors inputs = arena.inputs();
  const Tensors outputs = arena.outputs(kLaterRun);
  const TensorView& output = outputs[operand];
  return following(op.reference(test_case, inputs, contract), outputs)
      .visit([&]<class Real>(const FastReference<Real>& fast) {
        const ElementRule<Real> rule(output.dtype, contract);
        ProfileBuilder builder(op, operand, output.shape(), yardstick);
        return builder.build([&](Index first, std::span<ErrorBand> errors) {
          const std::vector<double> got = tile_of(output, first, errors.size());
          std::vector<Expected<Real>> expected(errors.size());
          fast.expect(operand, first, expected);
          for (std::size_t i = 0; i < errors.size(); ++i)
            errors[i] = error_against_truth(rule, got[i], expected[i], yardstick);
        });
      });
}

ErrorProfile profile_between_runs(const Op& op, const Arena& arena, int operand) {
  const TensorView earlier = arena.outputs(kFirstRun)[operand];
  const TensorView later = arena.outputs(kLaterRun)[operand];
  const Format format = format_of(earlier.dtype);
  ProfileBuilder builder(op, operand, earlier.shape(), Yardstick::other_run);
  return builder.build([&](Index first, std::span<ErrorBand> errors) {
    const std::vector<double> one = tile_of(earlier, first, errors.size());
    const std::vector<double> other = tile_of(later, first, errors.size());
    for (std::size_t i = 0; i < errors.size(); ++i) {
      const bool same = one[i] == other[i] && std::signbit(one[i]) == std::signbit(other[i]);
      if (same || (std::isnan(one[i]) && std::isnan(other[i]))) continue;
      const bool finite = std::isfinite(one[i]) && std::isfinite(other[i]);
      errors[i] = {.max_ulp = finite ? std::fabs(one[i] - other[i]) / ulp_at(format, one[i]) : 0,
                   .bad = 1,
                   .nonfinite = finite ? 0 : 1};
    }
  });
}

}  // namespace

std::string why_no_profile(bool of_pipeline, const Violation& violation) {
  if (of_pipeline) return "a pipeline has many outputs; minimize cuts it down to the op at fault";
  if (violation.kind == Kind::crash || violation.kind == Kind::hang) return "the call gives no output";
  if (violation.kind == Kind::batch_dependent) return "only single rows are computed alone";
  if (violation.kind == Kind::memory && violation.bad_elements == 0)
    return "the fault lies outside the output";
  return "";
}

Profiled measure_profile(const Case& test_case, const Violation& violation) {
  const Harness& harness = harness_for(test_case.target);
  if (const auto reason = harness.refusal(test_case))
    return {.problem = "the case is unsupported here: " + *reason};
  const int operand = test_case.operand_number(violation.operand);
  if (!is_written(harness.op().access(test_case, operand))) return {.problem = "the case has no such output"};
  StreamContext context;
  Arena arena(context.queue(harness.target().device));
  HostRuns host_runs(harness, test_case, context, arena);
  host_runs.make_inputs();

  // A leak shows between two runs with different poison, and nondeterminism between two with the same.
  const bool compares = violation.kind == Kind::nondeterministic || violation.kind == Kind::memory;
  const Yardstick yardstick = yardstick_of(violation);
  if (compares) host_runs.execute(kNanPoison, kFirstRun);
  const auto runs =
      static_cast<int>(std::clamp(kCostOfProfileRetries / harness.cost(test_case), 1.0, kMostProfileRuns));
  for (int done = 0; done < runs; ++done) {
    host_runs.execute(violation.kind == Kind::memory ? kFinitePoison : kNanPoison, kLaterRun);
    ErrorProfile profile = compares ? profile_between_runs(harness.op(), arena, operand)
                                    : profile_against_truth(harness.op(), test_case, host_runs.contract(),
                                                            arena, operand, yardstick);
    if (profile.bad() > 0) return {std::move(profile)};
  }
  return {.problem = "the failure did not show when the case was run again"};
}

}  // namespace ulpfuzz
