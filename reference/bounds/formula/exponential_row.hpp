// The sum of a row's exponentials, which softmax and its kin share.
#pragma once

#include "reference/bounds/formula/math.hpp"

namespace ulpfuzz {

template <class Math>
class ExponentialRow {
 public:
  using Number = typename Math::Number;

  ExponentialRow() = default;

  // logit(i) gives a Number. It is called for each i in order, twice over.
  template <class Logit>
  ULPFUZZ_PORTABLE ExponentialRow(const Math& math, Index count, Logit logit) : math_(&math) {
    for (Index i = 0; i < count; ++i) {
      const double value = math.rough(logit(i));
      if (value > maximum_ || std::isnan(value)) maximum_ = value;
    }
    shift_ = maximum_;
    if (math.contract().approximate)
      scaling_ = 2 * (std::fabs(maximum_) + std::log(static_cast<double>(count)));
    // With +Inf among the logits, a shifted sum gives NaN for all, and a plain one 0 for the others.
    unsigned flags = maximum_ == HUGE_VAL ? kUnspecified : 0U;
    if (math.contract().algorithm == Algorithm::unshifted_exp) {
      const double room =
          -std::log(min_normal(math.contract().compute)) - std::log(static_cast<double>(count));
      if (std::fabs(maximum_) < room) shift_ = 0;
      if (std::fabs(maximum_) >= room) flags |= kOutsideDomain;
    }
    auto sum = math.sum(Honest::in_blocks);
    for (Index i = 0; i < count; ++i) sum.add(exponential(logit(i)));
    total_ = math.with(math.rescaled(sum.total(), count), flags);
    log_total_ = log(total_);
  }

  ULPFUZZ_PORTABLE double maximum() const { return maximum_; }
  ULPFUZZ_PORTABLE const Number& total() const { return total_; }

  ULPFUZZ_PORTABLE Number exponential(const Number& logit) const {
    if (scaling_ == 0) return math_->shifted_exp(logit, shift_);
    return math_->shifted_exp(math_->rounded_at(logit, scaling_ + math_->size(logit)), shift_);
  }
  ULPFUZZ_PORTABLE Number probability(const Number& logit) const { return exponential(logit) / total_; }

  ULPFUZZ_PORTABLE Number logsumexp() const { return math_->exactly(shift_) + log_total_; }

  // Also allows for computing it as logit - logsumexp, which rounds at the size of the maximum.
  ULPFUZZ_PORTABLE Number log_probability(const Number& logit) const {
    if (std::isfinite(maximum_) && math_->rough(logit) == -HUGE_VAL) return logit;
    return math_->rounded_at(logit - math_->exactly(shift_) - log_total_,
                             2 * (std::fabs(shift_) + math_->size(log_total_)));
  }

  // The probability as a backward pass gets it: either stored directly, or as the exponential of a logarithm
  // that was stored as `log_dtype`.
  ULPFUZZ_PORTABLE Number recovered_probability(const Number& logit, DType dtype, DType log_dtype) const {
    const Number direct = probability(logit);
    if (Math::kIsPrecise || math_->size(direct) == 0) return direct;
    return math_->stored(math_->either(direct, exp(math_->stored(log_probability(logit), log_dtype))), dtype);
  }

 private:
  const Math* math_ = nullptr;
  double maximum_ = -HUGE_VAL;  // NaN if a logit is
  double shift_ = 0;
  double scaling_ = 0;  // fast kernels scale before subtracting, and so round at this magnitude
  Number total_;
  Number log_total_;
};

template <class Math>
ULPFUZZ_PORTABLE ExponentialRow<Math> exponentials_of(const Math& math, const Line& logits) {
  return {math, logits.size(), [&](Index i) { return math.input(logits[i]); }};
}

}  // namespace ulpfuzz
