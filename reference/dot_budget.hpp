// The error budget of alpha * (a dot product) + beta * c under a contract. docs/budgets.md derives it.
#pragma once

#include "reference/dot_products.hpp"
#include "reference/reference.hpp"

namespace ulpfuzz {

// The relative error of a sum of products on tensor cores.
double tensor_core_growth(const Contract& contract, Index terms);

// For double and long double.
template <class Real>
class DotBudget {
 public:
  DotBudget(const Contract& contract, Index terms, double alpha, double beta);

  MagnitudeFloor floor_for(DType input) const;

  Expected<Real> expect(const DotSums<Real>& dot, const ValueRange& left, const ValueRange& right,
                        double c) const;

  // Each of the products, with its own c.
  void expect_all(const DotProducts<Real>& dots, std::span<const double> addends,
                  std::span<Expected<Real>> elements) const;

 private:
  // What one vector's values allow or rule out, whatever they are multiplied by.
  struct Factor {
    Real conversion;
    int lowest_bit;
    int widest;
    bool may_overflow;
    bool may_vanish;
    bool may_be_exact;
  };
  Factor inspect(const ValueRange& range) const;

  // What the values in the two vectors allow or rule out.
  struct Data {
    Real conversion;  // relative error from rounding the inputs
    int lowest_bit;   // of alpha times any product
    bool may_be_exact;
    bool may_overflow;
    bool may_vanish;  // a non-zero input may become zero, and so turn an Inf term into NaN
  };
  Data combine(const Factor& left, const Factor& right) const;
  bool is_exact(const DotSums<Real>& dot, const Data& data, double c, Real total) const;
  Real addend_size(double c) const { return std::fabs(beta_) * (std::fabs(c) < HUGE_VAL ? std::fabs(c) : 0); }

  // It is their product.
  struct HonestError {
    Real partial_sum;
    Real rate;
  };
  HonestError honest_error(const DotSums<Real>& dot, double c) const;

  Expected<Real> expect(const DotSums<Real>& dot, const Data& data, HonestError honest, double c) const;
  Expected<Real> expect_nonfinite(Real value, const Data& data, unsigned circumstances) const;

  Contract contract_;
  Real terms_;
  Real alpha_;
  Real beta_;
  ValueRange alpha_range_;
  ValueRange beta_range_;
  Real scalar_error_;      // relative, from rounding alpha and beta to the compute format
  Real roundoff_;          // of one addition
  Real depth_;             // additions between a term and the result
  Real biased_growth_;     // relative error of the whole sum in truncating arithmetic; 0 in any other
  Real partial_roundoff_;  // of one split-K partial sum
  Real whole_roundoff_;    // of the sum, if that is rounded to the partial format whole
  Real partial_count_;
  Real honest_partial_count_;
  Real fixed_roundoff_;  // the roundings that happen once: a product, alpha, beta
  Real growth_;          // the proven relative error, all of the above together
  Real underflow_;
  Real doubt_;
  Real largest_sum_;
  Real largest_partial_;
  Real flushed_below_;  // 0 if nothing is flushed
  Real whole_underflow_;
  Real largest_input_;
  Real vanishes_below_;
  Real root_depth_;
  Real root_partial_count_;
  bool truncates_;
  int exact_precision_;
  int lowest_exact_bit_;
};

}  // namespace ulpfuzz
