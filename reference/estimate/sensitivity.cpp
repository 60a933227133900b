#include "reference/estimate/sensitivity.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "core/random.hpp"
#include "reference/estimate/unusual_inputs.hpp"

namespace ulpfuzz {
namespace {

// The largest of 16 draws is under half a deviation for one element in five million.
constexpr int kBriefDraws = 3;
constexpr int kFurtherDraws = 13;
constexpr int kDrawsByValue = 3;

// A larger share of a result that the rounding mode changes is a jump, as of rint, and not noise.
constexpr double kLargestNoise = 0x1p-16;

// So small that a norm's eps still outweighs the spread that it gives to inputs of 2^32.
constexpr double kSlopeStep = 0x1p-42;

// The gain of a norm layer whose eps is 1e-6. A far larger cap would let gross errors pass on ordinary
// inputs.
constexpr double kLargestGain = 0x1p10;

constexpr Index kNoiseBlock = 64;

// From 1/2 to 1, with either sign.
double near_unit(std::uint64_t bits) {
  return std::bit_cast<double>((bits & 0x800f'ffff'ffff'ffffULL) | std::bit_cast<std::uint64_t>(0.5));
}

bool has_same_bits(const std::vector<double>& left, const std::vector<double>& right) {
  const auto bits = [](double value) { return std::bit_cast<std::uint64_t>(value); };
  return std::ranges::equal(left, right, {}, bits, bits);
}

// The element of a tensor of shape `to` that lies where this one does in a tensor of shape `from`.
Index like_position(Index position, const Axes& from, const Axes& to) {
  Axes at = coordinates_at(from, position);
  for (int axis = 0; axis < to.rank(); ++axis) at[axis] = at[axis] * to[axis] / from[axis];
  return position_of(to, at);
}

}  // namespace

void NearbyNoise::include(const NearbyNoise& other) {
  *this = {std::max(size, other.size), std::max(share, other.share), std::max(scale, other.scale)};
}

double error_scale(double value, const Response& response) {
  return std::fabs(value) + response.scattered + response.coherent;
}

Arguments arguments_of(const Op& op, const Case& test_case, const Tensors& inputs) {
  Arguments arguments;
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    std::vector<double>& values =
        arguments.tensors.emplace_back(element_count(op.geometry(test_case, operand).shape));
    if (is_read(op.access(test_case, operand))) inputs[operand].read(0, values);
  }
  for (const auto& attribute : test_case.attributes) arguments.attributes.push_back(attribute.value);
  return arguments;
}

Sensitivity::Sensitivity(const BlackBoxOp& op, Case test_case, Arguments given, ProbeSizes sizes)
    : op_(op), case_(std::move(test_case)), given_(std::move(given)), sizes_(sizes) {
  Arguments arguments = given_;
  op_.evaluate_or_throw(case_, arguments, Evaluation::given);
  truth_ = results_in(arguments);
  for (const std::vector<double>& values : truth_) responses_.emplace_back(values.size());
}

void Sensitivity::probe_briefly() {
  probe_steps(Errors::independent, kBriefDraws);
  probe_steps(Errors::inwards, 1);
}

void Sensitivity::probe_further() {
  probe_steps(Errors::independent, kFurtherDraws);
  probe_steps(Errors::by_value, kDrawsByValue);
  probe_steps(Errors::outwards, 1);
  probe_rounding();
  probe_underflow();
  probe_related();
  for (std::size_t dim = 0; dim < case_.dims.size(); ++dim) {
    const DimSpec& spec = op_.schema().dims[dim];
    if (spec.role == DimRole::reduction && case_.dims[dim].value == 1 && spec.usual_largest != 1)
      probe_second_term(dim);
  }
}

bool Sensitivity::is_of(const Op& op, const Case& test_case, const Arguments& given) const {
  return &op == &op_ && test_case == case_ &&
         std::ranges::equal(given.tensors, given_.tensors, has_same_bits);
}

NearbyNoise Sensitivity::nearby_noise(int operand, Index position) const {
  NearbyNoise largest;
  if (noise_.empty()) return largest;
  const Index block = position / kNoiseBlock;
  const std::vector<NearbyNoise>& blocks = noise_[operand];
  for (Index other = std::max<Index>(block - 1, 0); other < std::min(block + 2, std::ssize(blocks)); ++other)
    largest.include(blocks[other]);
  return largest;
}

// Makes `arguments` the case's own, with change(operand, value) for each floating-point input.
template <class Change>
void Sensitivity::alter(Arguments& arguments, Change change) const {
  arguments = given_;
  for (int operand = 0; operand < op_.operand_count(); ++operand) {
    const OperandSpec& spec = op_.schema().operands[operand];
    if (!is_read(spec.access) || holds_integers(case_, operand)) continue;
    for (double& value : arguments.tensors[operand]) value = change(operand, value);
  }
}

// Replaces the unusual inputs, and sees which results change. NaN reveals a product with zero, and the other
// replacements reveal a choice by value, as in a maximum or a clamp.
const Sensitivity::Dependence& Sensitivity::dependence_on(double largest_usual) {
  const auto [place, is_new] = dependences_.try_emplace(largest_usual);
  Dependence& dependence = place->second;
  if (!is_new) return dependence;
  for (const std::vector<double>& values : truth_) dependence.emplace_back(values.size());
  Arguments arguments;
  for (const double other : {double{NAN}, 0.75, -0.75, largest_usual, -largest_usual}) {
    alter(arguments, [&](int operand, double value) {
      return is_unusual(op_.schema().operands[operand], value, largest_usual) ? other : value;
    });
    const bool is_defined = op_.evaluate(case_, arguments, Evaluation::altered);
    for (std::size_t operand = 0; operand < truth_.size(); ++operand) {
      for (std::size_t i = 0; i < truth_[operand].size(); ++i) {
        if (!is_defined || arguments.tensors[operand][i] != truth_[operand][i]) dependence[operand][i] = true;
      }
    }
  }
  return dependence;
}

void Sensitivity::perturb(Arguments& arguments, Errors errors, std::uint64_t draw) const {
  const std::uint64_t key = mix(draw + 1);
  std::uint64_t count = 0;
  const auto moved = [&](int operand, double value) {
    double share = errors == Errors::inwards ? -1 : 1;
    if (errors == Errors::independent) share = near_unit(mix(key + count++));
    // Equal numbers are rounded alike.
    if (errors == Errors::by_value)
      share = near_unit(mix(mix(key + operand) ^ std::bit_cast<std::uint64_t>(std::fabs(value))));
    return value * (1 + share * sizes_.step);
  };
  alter(arguments, moved);
  // An attribute that the target can hold exactly may be a flag or a count, so it is left alone.
  for (double& value : arguments.attributes) {
    if (round_to(sizes_.compute, value) != value) value = moved(op_.operand_count(), value);
  }
}

Sensitivity::Results Sensitivity::results_in(Arguments& arguments) const {
  Results results(arguments.tensors.size());
  for (int operand = 0; operand < op_.operand_count(); ++operand) {
    if (is_written(op_.access(case_, operand))) results[operand] = std::move(arguments.tensors[operand]);
  }
  return results;
}

void Sensitivity::note_changes(const Arguments& arguments, double Response::* field, double factor) {
  for (std::size_t operand = 0; operand < truth_.size(); ++operand) {
    for (std::size_t i = 0; i < truth_[operand].size(); ++i) {
      const double before = truth_[operand][i];
      const double after = arguments.tensors[operand][i];
      Response& response = responses_[operand][i];
      if (std::isfinite(before) && std::isfinite(after)) {
        response.*field = std::max(response.*field, std::fabs(after - before) * factor);
      } else if (before != after && !(std::isnan(before) && std::isnan(after))) {
        response.erratic = true;
      }
    }
  }
}

void Sensitivity::probe_steps(Errors errors, int draws) {
  Arguments arguments;
  for (int done = 0; done < draws; ++done) {
    perturb(arguments, errors, draws_++);
    op_.evaluate_or_throw(case_, arguments, Evaluation::altered);
    note_changes(arguments, errors == Errors::independent ? &Response::scattered : &Response::coherent,
                 1 / sizes_.step);
  }
}

// Changing the rounding mode reveals errors that no input leads to, such as in an angle that is worked out
// from a position. The inputs are perturbed so that they fill a double, or few operations on them would
// round.
void Sensitivity::probe_rounding() {
  Arguments arguments;
  std::vector<Results> runs;
  for (const Evaluation how : {Evaluation::altered, Evaluation::rounding_up, Evaluation::rounding_down}) {
    perturb(arguments, Errors::independent, draws_);
    if (!op_.evaluate(case_, arguments, how)) return;
    runs.push_back(results_in(arguments));
  }
  for (std::size_t operand = 0; operand < truth_.size(); ++operand) {
    std::vector<NearbyNoise>& blocks =
        noise_.emplace_back(ceil_div(std::ssize(truth_[operand]), kNoiseBlock));
    for (Index i = 0; i < std::ssize(truth_[operand]); ++i) {
      const auto [low, high] = std::minmax({runs[0][operand][i], runs[1][operand][i], runs[2][operand][i]});
      const double scale = error_scale(truth_[operand][i], responses_[operand][i]);
      if (!(high - low < kLargestNoise * scale)) continue;
      const double noise = (high - low) / kFastRoundoff<double>;
      blocks[i / kNoiseBlock].include({noise, noise / scale, scale});
    }
  }
}

void Sensitivity::probe_underflow() {
  Arguments arguments;
  for (const double size : {0.0, sizes_.tiny}) {
    bool has_tiny = false;
    std::uint64_t count = 0;
    alter(arguments, [&](int /*operand*/, double value) {
      if (value == 0 || !(std::fabs(value) < sizes_.tiny)) return value;
      has_tiny = true;
      return std::copysign(size * near_unit(mix(++count)), value);
    });
    if (!has_tiny) return;
    if (op_.evaluate(case_, arguments, Evaluation::altered)) note_changes(arguments, &Response::underflow, 1);
  }
}

// Estimates the size of terms that cancel inside the formula. In exp(x) - 1 or 1 + erf(x) they are as large
// as the result is for inputs near 1, or at |x|.
void Sensitivity::probe_related() {
  Arguments arguments;
  const auto note_sizes = [&](bool adds_in_line) {
    if (!op_.evaluate(case_, arguments, Evaluation::altered)) return;
    for (int operand = 0; operand < op_.operand_count(); ++operand) {
      const double share =
          adds_in_line ? 1 / std::sqrt(static_cast<double>(op_.terms_of(case_, operand))) : 1;
      for (std::size_t i = 0; i < truth_[operand].size(); ++i) {
        const double size = share * std::fabs(arguments.tensors[operand][i]);
        double& related = responses_[operand][i].related;
        if (std::isfinite(size)) related = std::max(related, size);
      }
    }
  };
  alter(arguments, [](int /*operand*/, double value) { return std::fabs(value); });
  note_sizes(true);
  for (int replaced = 0; replaced < op_.operand_count(); ++replaced) {
    const OperandSpec& spec = op_.schema().operands[replaced];
    if (!is_read(spec.access) || holds_integers(case_, replaced)) continue;
    // The last pass replaces only the small values, as one operand may hold both a gate and what that
    // multiplies.
    for (const auto& [sign, kept_from] : {std::pair(1.0, HUGE_VAL), {-1.0, HUGE_VAL}, {1.0, 1.0}}) {
      std::uint64_t count = 0;
      alter(arguments, [&](int operand, double value) {
        if (operand != replaced || (std::isfinite(value) && std::fabs(value) >= kept_from)) return value;
        const double unit = sign * near_unit(mix(++count));
        return spec.usually_positive ? std::fabs(unit) : unit;
      });
      note_sizes(false);
    }
  }
}

// With one term, x - mean(x) is 0 however x is altered. A kernel that scales both before it subtracts them
// still errs in proportion to x. The case with that term twice shows how large those products are.
void Sensitivity::probe_second_term(std::size_t dim) {
  Case doubled = case_;
  doubled.dims[dim].value = 2;
  const auto shape = [&](const Case& test_case, int operand) {
    return op_.geometry(test_case, operand).shape;
  };
  Arguments arguments{.attributes = given_.attributes};
  double largest_input = 1;
  for (int operand = 0; operand < op_.operand_count(); ++operand) {
    const Axes own = shape(case_, operand);
    const Axes wide = shape(doubled, operand);
    std::vector<double>& values = arguments.tensors.emplace_back(element_count(wide));
    if (values.empty() || given_.tensors[operand].empty()) return;
    for (Index i = 0; double& value : values) {
      value = given_.tensors[operand][like_position(i++, wide, own)];
      if (!holds_integers(case_, operand)) largest_input = std::max(largest_input, std::fabs(value));
    }
  }
  const auto probed_with = [&](double step) {
    Sensitivity other(op_, doubled, arguments, {step, sizes_.tiny, sizes_.compute});
    other.probe_steps(Errors::independent, kFurtherDraws);
    return other;
  };
  std::vector<std::vector<Response>> coarse;
  std::vector<std::vector<Response>> fine;
  // The reference may fail on this made-up case: equal rows make a matrix singular, for example.
  try {
    Sensitivity other = probed_with(kSlopeStep);
    other.probe_related();
    coarse = std::move(other.responses_);
    fine = probed_with(kSlopeStep / 16).responses_;
  } catch (const EnvironmentError&) {
    throw;
  } catch (const std::runtime_error&) {
    return;
  }
  for (int operand = 0; operand < op_.operand_count(); ++operand) {
    const Axes own = shape(case_, operand);
    const Axes wide = shape(doubled, operand);
    for (Index i = 0; Response & response : responses_[operand]) {
      const Index like = like_position(i++, own, wide);
      const Response& other = coarse[operand][like];
      // Equal terms are a tie, at which a choice jumps. Per step, a jump grows as the step shrinks.
      if (fine[operand][like].scattered >= 2 * other.scattered) continue;
      response.related =
          std::max(response.related, std::min(other.scattered, kLargestGain * largest_input * other.related));
    }
  }
}

}  // namespace ulpfuzz
