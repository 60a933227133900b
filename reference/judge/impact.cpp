#include "reference/judge/impact.hpp"

#include <set>

#include "reference/judge/element_verdict.hpp"
#include "reference/judge/nearest_contract.hpp"
#include "reference/judge/sensitivity.hpp"
#include "reference/op/tie_breaking.hpp"

namespace ulpfuzz {
namespace {

constexpr int kRoundingsInLastBits = 2;

// A factor on a whole output shows among so many distinct values.
constexpr Index kElementsSampled = 1024;
constexpr Index kFewestForAFactor = 16;
constexpr double kShareThatShowsAFactor = 0.75;

// One row of a reduction has one result, which says little. So a sample takes several rows.
constexpr Index kFewestSampled = 64;
constexpr double kBytesOfSampledRows = 1 << 20;

// Rounded intermediates err by at most so many times what one more step of the inputs and the result does:
// over a large sample together, and in any one element, whose sensitivity a few runs may put too low.
constexpr double kSensitivitiesOfASample = 2;
constexpr double kSensitivitiesOfAnElement = 12;

// An error up to this share of its element needs no second look.
constexpr double kShareThatAGuessExplains = 1.0 / 16;

// In f32, a function such as pow may lose some digits to its argument's rounding, but not most of them.
constexpr double kBudgetsThatAnArgumentExplains = 64;

bool is_wrong(const Violation& violation) { return violation.kind == Kind::wrong; }

// Approximate instructions lose a few bits of an f32. Those for log, sin and tanh lose more, but less than
// one rounding to 16 bits.
Contract with_result_rounded_again(Contract contract, DType operands) {
  contract.extra_roundings = kRoundingsInLastBits;
  if (contract.compute != DType::f32) return contract;
  contract.precise_functions = !contract.all_approximate() && size_of(operands) >= size_of(DType::f32);
  contract.approximate = true;
  return contract;
}

// Where a formula cancels, one rounding of an intermediate is many of the result.
Contract with_intermediates_rounded(Contract contract, DType operands, DType output,
                                    const WorstElement& worst) {
  contract.compute = operands;
  // A wider output holds the sums as they are, unless it is just a rounded result that was widened.
  contract.keeps_sums_wide = size_of(output) > 2 && worst.got != round_to(operands, worst.expected);
  // A wide accumulator's errors are small beside those. Without this, the mean and the variance of a norm
  // would be taken to round in 16 bits at every addition.
  if (size_of(contract.accumulator) > 2) contract.summation_depth = 1;
  contract.ulp_limit = 0;
  contract.approximate = contract.flush_to_zero = false;
  // The parts of a sum may meet in the output.
  if (!contract.partial_format && size_of(output) == 2) {
    contract.partial_format = output;
    contract.partial_count = kRoundingsInLastBits;
  }
  return contract;
}

struct SampledElement {
  double got;
  double truth;
  double typical;  // under the declared contract
  double sensitivity;
};

bool shows_a_factor(std::span<const SampledElement> sample, DType output) {
  const double limit = (kRoundingsInLastBits + 1) * unit_roundoff(output);
  std::set<double> seen;
  Index above = 0;
  Index below = 0;
  for (const SampledElement& each : sample) {
    if (!(std::fabs(each.truth) >= min_normal(output)) || !seen.insert(each.truth).second) continue;
    const double error = each.got / each.truth - 1;
    above += error > limit ? 1 : 0;
    below += error < -limit ? 1 : 0;
  }
  return std::ssize(seen) >= kFewestForAFactor &&
         static_cast<double>(std::max(above, below)) >=
             kShareThatShowsAFactor * static_cast<double>(seen.size());
}

bool has_sums(const OpSchema& op) {
  return std::ranges::count(op.dims, DimRole::reduction, &DimSpec::role) > 0;
}

// The budgets of these guesses can exceed the result: for a long sum, and for large scores of attention.
bool may_explain_anything(std::string_view like) { return like == "truncation" || like == "narrow-factors"; }

// An op that reduces logits takes the logarithm of a sum of at least 1, whose rounding is an absolute error.
bool is_logarithm(const OpSchema& op, int output) {
  const OperandSpec& first = op.operands.front();
  return first.content == Content::logits && op.operands[output].axes.size() < first.axes.size();
}

// The result too may have been rounded to the operands' dtype, whatever its own is, and as if it were at
// least `least_size`.
bool exceeds_sensitivity(std::span<const SampledElement> sample, DType operands, double least_size) {
  std::vector<std::pair<double, double>> errors_and_steps;
  double all_errors = 0;
  double all_steps = 0;
  for (const SampledElement& each : sample) {
    const double error = std::max(std::fabs(each.got - each.truth) - each.typical, 0.0);
    const double step =
        std::hypot(each.sensitivity, Spacing::of(operands).at(std::max(std::fabs(each.truth), least_size)));
    if (!std::isfinite(error + step)) continue;
    errors_and_steps.emplace_back(error, step);
    all_errors = std::hypot(all_errors, error);
    all_steps = std::hypot(all_steps, step);
  }
  const double root_count = std::sqrt(std::max(1.0, static_cast<double>(errors_and_steps.size())));
  const double usual_step = all_steps / root_count;
  const double limit = std::lerp(kSensitivitiesOfASample, kSensitivitiesOfAnElement, 1 / root_count);
  const auto is_far = [&](const auto& each) {
    return each.first > kSensitivitiesOfAnElement * std::max(each.second, usual_step);
  };
  // The sums follow the few largest elements, whose steps can hide a term that all the others lack.
  const auto is_over = [&](const auto& each) { return each.first > limit * each.second; };
  return all_errors > limit * all_steps || std::ranges::any_of(errors_and_steps, is_far) ||
         2 * std::ranges::count_if(errors_and_steps, is_over) > std::ssize(errors_and_steps);
}

class ImpactJudge {
 public:
  ImpactJudge(const Tiling& tiling, const TileReader& inputs, const TileReader& outputs,
              const std::vector<Violation>& violations, const Violation& defect, Screen* screen)
      : tiling_(tiling),
        inputs_(inputs),
        outputs_(outputs),
        screen_(screen),
        operand_(tiling.test_case().operand_number(defect.operand)),
        worst_(defect.worst.value().at),
        tile_(tile_around_worst(1)),
        excused_(count_wrong(violations, Severity::hazard)) {}

  bool worst_is_passed_by(const Contract& contract) const {
    return !stays_unexplained(tiling_.op(), tile_.test_case(), contract, inputs_(tile_), outputs_(tile_),
                              operand_, relative_to(tile_.origin(operand_), worst_));
  }

  // An element that may be anything under that contract passes here, but not above.
  bool all_are_passed_by(const Contract& contract) const {
    const std::vector<Violation> left =
        judge(tiling_, contract, inputs_, outputs_, Effort::search, screen_).violations;
    return count_wrong(left, Severity::defect) == 0 && count_wrong(left, Severity::hazard) <= excused_;
  }

  // A budget adds up all the roundings of a formula as if they pointed one way. For intermediates in 16 bits
  // it may then reach the result's own size, so the elements near the worst must also look like rounding.
  bool looks_like_rounding(const Contract& declared, DType operands) const {
    const double least_size = is_logarithm(tiling_.op().schema(), operand_) ? 1 : 0;
    const auto fits = [&](const std::vector<SampledElement>& sample) {
      return !shows_a_factor(sample, tiling_.test_case().operands[operand_].dtype) &&
             !exceeds_sensitivity(sample, operands, least_size);
    };
    const std::vector<SampledElement> own = sample_of(tile_, declared);
    const Index rows =
        std::min(kFewestSampled / std::ssize(own), static_cast<Index>(kBytesOfSampledRows / tile_.bytes()));
    return fits(own) && (rows < 2 || fits(sample_of(tile_around_worst(rows), declared)));
  }

  // Whether the errors near the worst are together no more than two roundings of those results.
  bool row_is_close(DType operands) const {
    const TensorView output = outputs_(tile_)[operand_];
    const auto [first, count] = sampled_positions(tile_, output);
    const std::vector<double> truth =
        true_results(tiling_.op(), tile_.test_case(), inputs_(tile_), operand_, first, count);
    double errors = 0;
    double sizes = 0;
    for (Index i = 0; i < count; ++i) {
      errors = std::hypot(errors, output.at_position(first + i) - truth[i]);
      sizes = std::hypot(sizes, truth[i]);
    }
    return std::isfinite(sizes) && errors <= kRoundingsInLastBits * unit_roundoff(operands) * sizes;
  }

  // A steep function turns one rounding of its argument into many of its result.
  bool is_like_a_rounded_argument(const WorstElement& worst) const {
    const double error = std::fabs(worst.got - worst.expected);
    if (has_sums(tiling_.op().schema()) || error > kBudgetsThatAnArgumentExplains * worst.allowed)
      return false;
    const Index position =
        position_of(outputs_(tile_)[operand_].shape(), relative_to(tile_.origin(operand_), worst_));
    const double move =
        sensitivities(tiling_.op(), tile_.test_case(), inputs_(tile_), operand_, position, 1).front();
    return std::isfinite(move) && error <= worst.allowed + move;
  }

 private:
  Tile tile_around_worst(Index times) const {
    return Tile(tiling_.op(), tiling_.test_case()).around(operand_, worst_, times);
  }

  // The first and their count, in a tile's part of the output.
  std::pair<Index, Index> sampled_positions(const Tile& tile, const TensorView& output) const {
    const Index count = std::min(kElementsSampled, output.size());
    const Index worst = position_of(output.shape(), relative_to(tile.origin(operand_), worst_));
    return {std::min(worst, output.size() - count), count};
  }

  std::vector<SampledElement> sample_of(const Tile& tile, const Contract& declared) const {
    const Tensors inputs = inputs_(tile);
    const Tensors results = outputs_(tile);
    const TensorView& output = results[operand_];
    const std::pair<Index, Index> positions = sampled_positions(tile, output);
    const Index first = positions.first;
    const Index count = positions.second;
    // An op with no sum has a short formula and a close budget. It may cancel, as 1 + tanh does, where its
    // result is not sensitive.
    const std::vector<double> moves =
        has_sums(tiling_.op().schema())
            ? sensitivities(tiling_.op(), tile.test_case(), inputs, operand_, first, count)
            : std::vector(static_cast<std::size_t>(count), HUGE_VAL);
    std::vector<SampledElement> sample;
    following(tiling_.op().reference(tile.test_case(), inputs, declared), results)
        .visit([&]<class Real>(const FastReference<Real>& fast) {
          std::vector<Expected<Real>> expected(static_cast<std::size_t>(count));
          fast.expect(operand_, first, expected);
          for (Index i = 0; i < count; ++i)
            sample.push_back({output.at_position(first + i), static_cast<double>(expected[i].value),
                              static_cast<double>(expected[i].typical), moves[i]});
        });
    return sample;
  }

  static Index count_wrong(const std::vector<Violation>& violations, Severity severity) {
    Index count = 0;
    for (const Violation& each : violations)
      count += is_wrong(each) && each.severity == severity ? each.bad_elements : 0;
    return count;
  }

  const Tiling& tiling_;
  const TileReader& inputs_;
  const TileReader& outputs_;
  Screen* screen_;
  int operand_;
  Axes worst_;
  Tile tile_;
  Index excused_;
};

}  // namespace

void measure_impact(const Tiling& tiling, const Contract& declared, const TileReader& inputs,
                    const TileReader& outputs, std::vector<Violation>& violations, Screen* screen) {
  const Case& test_case = tiling.test_case();
  const DType operands = test_case.operands.front().dtype;
  for (Violation& violation : violations) {
    if (!violation.worst) continue;
    const WorstElement& worst = *violation.worst;
    const DType output = test_case.operand(violation.operand).dtype;
    const ElementRule<double> rule(output, declared);
    const double error = std::fabs(worst.got - worst.expected);
    if (violation.kind == Kind::spike || (is_wrong(violation) && violation.severity == Severity::hazard))
      violation.impact = error > 2 * rule.gross_error(worst.expected) ? Impact::gross : Impact::last_bits;
    if (!is_wrong(violation) || violation.severity != Severity::defect) continue;
    // Measured errors have all the roundings that a kernel may add, and one step of a quantised format is
    // gross.
    if (tiling.op().has_measured_errors() || size_of(output) == 1 || is_integer(output)) continue;
    const bool is_proven = tiling.op().budget_source() == BudgetSource::proven;
    const ImpactJudge again(tiling, inputs, outputs, violations, violation, screen);
    if (changes_only_last_bits(violation.like)) {
      const bool is_in_doubt = is_proven && may_explain_anything(violation.like) &&
                               error > kShareThatAGuessExplains * std::fabs(worst.expected);
      if (is_in_doubt && !again.looks_like_rounding(declared, operands)) {
        violation.like.clear();
      } else {
        violation.impact = Impact::last_bits;
      }
      continue;
    }
    // An estimate allows for rounded intermediates already, and costs many runs of the reference.
    if (!is_proven && error > worst.allowed + 2 * rule.gross_error(worst.expected)) continue;
    const auto has_one_more_rounding = [&] {
      const Contract contract = with_result_rounded_again(declared, operands);
      return (again.worst_is_passed_by(contract) && again.all_are_passed_by(contract)) ||
             (is_proven && size_of(operands) > 2 && size_of(output) > 2 &&
              again.is_like_a_rounded_argument(worst));
    };
    // With 16-bit intermediates a norm has no bound at a large mean, so a close row needs none.
    const auto rounds_inside = [&] {
      const Contract contract = with_intermediates_rounded(declared, operands, output, worst);
      return is_proven && size_of(operands) == 2 && size_of(declared.compute) > 2 &&
             (again.worst_is_passed_by(contract) ||
              (has_sums(tiling.op().schema()) && again.row_is_close(operands))) &&
             again.looks_like_rounding(declared, operands) && again.all_are_passed_by(contract);
    };
    if (has_one_more_rounding() || rounds_inside()) violation.impact = Impact::last_bits;
  }
}

}  // namespace ulpfuzz
