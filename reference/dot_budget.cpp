#include "reference/dot_budget.hpp"

namespace ulpfuzz {
namespace {

constexpr double kDeviations = 4;   // how far a random walk is taken to stray
constexpr double kSpikeMargin = 2;  // the threshold's multiple of the modelled honest error

constexpr Index kShortestHonestPart = 32;

// With one part, the whole sum is rounded to the partial format, once.
bool splits(const Contract& contract) { return contract.partial_count != 1; }

double narrow_roundoff(const Contract& contract) {
  return contract.partial_format ? unit_roundoff(*contract.partial_format) : 0;
}

// beta * c is one more.
Index count_partials(const Contract& contract, Index terms, Index shortest_if_unknown) {
  return 1 + (contract.partial_count > 0 ? std::min(terms, contract.partial_count)
                                         : ceil_div(terms, shortest_if_unknown));
}

// (1 + a)(1 + b) - 1
template <class Real>
Real compound(Real a, Real b) {
  return a + b + a * b;
}

ValueRange range_of(double value) {
  ValueRange range;
  if (value != 0) range.include(std::fabs(value));
  return range;
}

double conversion_error(double scalar, DType dtype) {
  return scalar == 0 ? 0 : std::fabs((round_to(dtype, scalar) - scalar) / scalar);
}

// Below this, some format on an input's way to the accumulator may lose it.
double smallest_normal(const Contract& contract) {
  return std::max({min_normal(contract.compute), min_normal(contract.accumulator),
                   contract.input_format ? min_normal(*contract.input_format) : 0.0});
}

}  // namespace

// Each product loses bits when it is aligned; each instruction aligns the accumulator and truncates the sum.
double tensor_core_growth(const Contract& contract, Index terms) {
  const double alignment = power_of_two(-contract.block_fraction_bits);
  const double truncation = std::max(alignment, unit_roundoff(contract.accumulator, Rounding::toward_zero));
  const auto instructions = static_cast<double>(ceil_div(terms, contract.block_terms) + 1);
  return static_cast<double>(terms) * alignment + instructions * (alignment + truncation);
}

template <class Real>
DotBudget<Real>::DotBudget(const Contract& contract, Index terms, double alpha, double beta)
    : contract_(contract),
      terms_(static_cast<Real>(terms)),
      alpha_(alpha),
      beta_(beta),
      alpha_range_(range_of(alpha)),
      beta_range_(range_of(beta)),
      scalar_error_(
          std::max(conversion_error(alpha, contract.compute), conversion_error(beta, contract.compute))),
      roundoff_(unit_roundoff(contract.accumulator, contract.rounding)),
      depth_(static_cast<Real>(contract.summation_depth > 0 ? std::min(terms, contract.summation_depth)
                                                            : terms)),
      biased_growth_(contract.rounding == Rounding::toward_zero ? depth_ * roundoff_ : 0),
      partial_roundoff_(splits(contract) ? narrow_roundoff(contract) : 0),
      whole_roundoff_(splits(contract) ? 0 : narrow_roundoff(contract)),
      partial_count_(static_cast<Real>(count_partials(contract, terms, 1))),
      honest_partial_count_(static_cast<Real>(count_partials(contract, terms, kShortestHonestPart))),
      fixed_roundoff_(3 * unit_roundoff(contract.compute, contract.rounding) + scalar_error_),
      doubt_(static_cast<Real>(screen_depth(terms) + 4) * kScreenRoundoff<Real>),
      largest_sum_(std::min(max_finite(contract.compute), max_finite(contract.accumulator))),
      largest_partial_(contract.partial_format ? max_finite(*contract.partial_format) : largest_sum_),
      flushed_below_(contract.flush_to_zero ? min_normal(contract.compute) : 0),
      whole_underflow_(
          whole_roundoff_ > 0 ? static_cast<Real>(contract.underflow_error(*contract.partial_format)) : 0),
      largest_input_(max_finite(contract.compute)),
      vanishes_below_(contract.flush_to_zero || contract.input_format || std::fabs(alpha) != 1
                          ? smallest_normal(contract)
                          : 0),
      root_depth_(std::sqrt(depth_)),
      root_partial_count_(std::sqrt(honest_partial_count_)),
      truncates_(contract.truncates()) {
  if (contract.uses_tensor_cores())
    biased_growth_ = std::max<Real>(biased_growth_, tensor_core_growth(contract, terms));
  const Real summation = std::max(depth_ * roundoff_, biased_growth_);
  growth_ = compound(compound(summation, fixed_roundoff_), (partial_count_ + 1) * partial_roundoff_) *
            (1 + whole_roundoff_);

  long double underflow =
      2 * (terms_ + 2) *
      std::max(contract.underflow_error(contract.accumulator), contract.underflow_error(contract.compute));
  if (contract.partial_format)
    underflow += 2 * partial_count_ * contract.underflow_error(*contract.partial_format);
  underflow_ = static_cast<Real>(underflow) * std::max<Real>(1, std::fabs(alpha_));

  exact_precision_ = contract.uses_tensor_cores() ? contract.block_fraction_bits + 1 : 64;
  lowest_exact_bit_ = std::numeric_limits<int>::min();
  const DType parts =
      splits(contract) ? contract.partial_format.value_or(contract.compute) : contract.compute;
  for (const DType dtype : {contract.compute, contract.accumulator, parts}) {
    exact_precision_ = std::min(exact_precision_, format_of(dtype).precision());
    lowest_exact_bit_ = std::max(lowest_exact_bit_, format_of(dtype).min_exponent());
  }
}

template <class Real>
MagnitudeFloor DotBudget<Real>::floor_for(DType input) const {
  MagnitudeFloor result;
  // Tensor cores align by the exponent field, in which a subnormal looks like the smallest normal number.
  if (contract_.uses_tensor_cores()) result.floor = min_normal(input);
  if (contract_.input_format) result.floor = std::max(result.floor, min_normal(*contract_.input_format));
  if (alpha_ == 0) return result;
  // Reference BLAS multiplies one input by alpha first, and that product may underflow.
  const double underflows =
      min_normal(contract_.compute) / std::min(1.0, std::fabs(static_cast<double>(alpha_)));
  if (std::fabs(alpha_) != 1) result.floor = std::max(result.floor, underflows);
  if (!contract_.flush_to_zero) return result;
  // A flushed input is lost whole, so it must count as a number of which it is one rounding error.
  return {result.floor, underflows, underflows / unit_roundoff(contract_.compute)};
}

template <class Real>
typename DotBudget<Real>::Factor DotBudget<Real>::inspect(const ValueRange& range) const {
  Factor factor{.conversion = 0, .lowest_bit = range.lowest_bit, .widest = range.widest};
  factor.may_overflow = range.largest * greater<Real>(1, std::fabs(alpha_)) > largest_input_;
  factor.may_vanish = range.smallest * lesser<Real>(1, std::fabs(alpha_)) < vanishes_below_;
  if (const std::optional<DType> format = contract_.input_format) {
    factor.may_overflow = factor.may_overflow || range.largest > max_finite(*format);
    if (range.widest > format_of(*format).precision() || range.smallest < min_normal(*format)) {
      const Real each = unit_roundoff(*format, contract_.input_rounding);
      factor.conversion = compound(each, each);
    }
  }
  factor.may_be_exact =
      factor.conversion == 0 && scalar_error_ == 0 && !factor.may_overflow && !factor.may_vanish;
  return factor;
}

template <class Real>
typename DotBudget<Real>::Data DotBudget<Real>::combine(const Factor& left, const Factor& right) const {
  const int lowest_bit = left.lowest_bit + right.lowest_bit;
  return {.conversion = greater(left.conversion, right.conversion),
          .lowest_bit = lowest_bit + alpha_range_.lowest_bit,
          .may_be_exact =
              (left.widest + right.widest <= exact_precision_ + 1 || left.widest == 0 || right.widest == 0) &&
              left.may_be_exact && right.may_be_exact && lowest_bit >= lowest_exact_bit_,
          .may_overflow = left.may_overflow || right.may_overflow,
          .may_vanish = left.may_vanish || right.may_vanish};
}

// Every term is a multiple of one power of two, and no sum of terms needs more bits than the arithmetic has.
template <class Real>
bool DotBudget<Real>::is_exact(const DotSums<Real>& dot, const Data& data, double c, Real total) const {
  const int addend_bit = beta_range_.lowest_bit + range_of(c).lowest_bit;
  const int lowest_bit = dot.magnitude == 0 ? addend_bit : std::min(data.lowest_bit, addend_bit);
  if (c != 0 && std::fabs(c) < flushed_below_) return false;
  if (total == 0) return true;
  const int limit = lowest_bit + exact_precision_;
  return lowest_bit >= lowest_exact_bit_ && limit < 1024 && total < power_of_two(limit);
}

// A model of the largest error of the usual summation orders on this data. Each addition errs in proportion
// to its partial sum. Those errors add up in a line as far as the terms share a sign, else as a random walk.
template <class Real>
typename DotBudget<Real>::HonestError DotBudget<Real>::honest_error(const DotSums<Real>& dot,
                                                                    double c) const {
  const Real alpha = std::fabs(alpha_);
  const Real addend = addend_size(c);
  const Real total = alpha * dot.magnitude + addend;
  const Real drift = alpha * dot.peak + addend;
  const Real partial_sum = lesser<Real>(total, drift + kDeviations * alpha * std::sqrt(dot.squares));
  const Real coherence = drift / total;
  const auto steps = [&](Real count, Real root) {
    return lesser<Real>(count, coherence * count + kDeviations * root);
  };
  const Real summation = greater(steps(depth_, root_depth_) * roundoff_, biased_growth_);
  return {partial_sum, summation +
                           (steps(honest_partial_count_, root_partial_count_) + 1) * partial_roundoff_ +
                           fixed_roundoff_};
}

template <class Real>
Expected<Real> DotBudget<Real>::expect_nonfinite(Real value, const Data& data, unsigned circumstances) const {
  if (scalar_error_ >= 1) circumstances |= kUnspecified;  // alpha or beta is stored as 0
  return {.value = value, .circumstances = circumstances | (data.may_vanish ? kMayBeNonfinite : 0U)};
}

template <class Real>
Expected<Real> DotBudget<Real>::expect(const DotSums<Real>& dot, const ValueRange& left,
                                       const ValueRange& right, double c) const {
  return expect(dot, combine(inspect(left), inspect(right)), honest_error(dot, c), c);
}

template <class Real>
void DotBudget<Real>::expect_all(const DotProducts<Real>& dots, std::span<const double> addends,
                                 std::span<Expected<Real>> elements) const {
  std::vector<Factor> columns;
  for (const ValueRange& range : dots.right) columns.push_back(inspect(range));
  const auto honest = std::make_unique_for_overwrite<HonestError[]>(dots.sums.size());
  with_wide_vectors<Vectors::avx2>([&] {
    const DotBudget budget = *this;  // which no store to the elements can change
    // In a loop of their own, the roots and quotients are taken several at once.
    for (std::size_t at = 0; at < dots.sums.size(); ++at)
      honest[at] = budget.honest_error(dots.sums[at], addends[at]);
    std::size_t at = 0;
    for (const ValueRange& range : dots.left) {
      const Factor row = budget.inspect(range);
      for (const Factor& column : columns) {
        elements[at] = budget.expect(dots.sums[at], budget.combine(row, column), honest[at], addends[at]);
        ++at;
      }
    }
  });
}

template <class Real>
Expected<Real> DotBudget<Real>::expect(const DotSums<Real>& dot, const Data& data, HonestError honest,
                                       double c) const {
  const Real addend = beta_ == 0 ? 0 : beta_ * c;
  const Real total = std::fabs(alpha_) * dot.magnitude + addend_size(c);
  const Real growth = compound(growth_, data.conversion);
  const Real value = alpha_ == 0 ? addend : alpha_ * dot.sum + addend;

  unsigned circumstances = 0;
  const Real reach = greater(total, dot.magnitude) * (1 + growth);
  if (!std::isfinite(scalar_error_) || (truncates_ && reach > largest_sum_)) {
    circumstances = kUnspecified;  // a truncating sum may stop at the largest finite value and carry on
  } else if (reach > largest_sum_ || data.may_overflow || (alpha_ == 0 && !std::isfinite(dot.sum))) {
    circumstances = kMayBeNonfinite;  // BLAS does not say whether alpha = 0 leaves a and b unread
  } else if (reach > largest_partial_) {
    circumstances = kAvoidableOverflow;
  }
  if (!std::isfinite(value)) return expect_nonfinite(value, data, circumstances);
  Real narrowing = 0;
  if (whole_roundoff_ > 0) {
    narrowing = whole_roundoff_ * (std::fabs(value - addend) + addend_size(c)) + whole_underflow_;
  }
  if (circumstances == 0 && data.may_be_exact && is_exact(dot, data, beta_ == 0 ? 0 : c, total)) {
    return {value, 0, narrowing, narrowing, narrowing == 0 ? kExactData : 0U};
  }

  const Real flushed_addend = std::fabs(beta_) * flushed_below_;
  const Real absolute = (underflow_ + flushed_addend) * (1 + growth) + narrowing;
  const Real budget = growth * total + absolute;
  const Real spike =
      lesser<Real>(budget, kSpikeMargin * honest.partial_sum * (honest.rate + data.conversion) + absolute);
  return {value, doubt_ * total + kScreenUnderflow<Real>, budget, spike, circumstances};
}

template class DotBudget<double>;
template class DotBudget<long double>;

}  // namespace ulpfuzz
