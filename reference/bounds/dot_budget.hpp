// The error budget of alpha * (a dot product) + beta * c under a contract. docs/budgets.md derives it.
#pragma once

#include "reference/bounds/dot_products.hpp"
#include "reference/bounds/typical_sum.hpp"
#include "reference/op/reference.hpp"

namespace ulpfuzz {

// For double and long double.
template <class Real>
class DotBudget {
 public:
  DotBudget(const Contract& contract, Index terms, double alpha, double beta);

  MagnitudeFloor floor_for(DType input) const;

  Expected<Real> expect(const DotSums<Real>& dot, const ValueRange& left, const ValueRange& right,
                        double c) const;

  // Each of the products, row by row, with its own c. There are no `addends` if beta is 0.
  void expect_all(DotProducts<Real>& dots, std::span<const double> addends,
                  ExpectedColumns<Real> elements) const;

 private:
  enum Risk : Index {
    kMayOverflow = 1,
    kMayVanish = 2,  // a non-zero input may become zero, and so turn an Inf term into NaN
    kInexact = 4,
  };

  // What one vector's values allow or rule out, whatever they are multiplied by.
  struct Factor {
    Real conversion;  // relative error from rounding the inputs
    Index lowest_bit;
    Index widest;
    Index risks;
    Real step;  // at least 2^lowest_bit, and Inf if no element is ordinary
  };
  Factor inspect(const ValueRange& range) const;

  // beta * c
  struct Addend {
    Real value = 0;
    Real size = 0;  // leaves out NaN and Inf
    Index lowest_bit = ValueRange::kNoBits;
  };
  Addend addend_of(double c) const;

  Real exact_below(const Factor& left, const Factor& right, const Addend& addend, Real magnitude) const;

  // The bounds of an element whose value is finite and whose sums are not exact.
  struct Bounds {
    Real value;
    Real total;  // of the terms' magnitudes
    Real reach;  // of any partial sum
    Real narrowing;
    Real ref_error;
    Real budget;
    Real spike;
    Real typical;
  };
  Bounds bounds_of(const DotSums<Real>& dot, const Addend& addend, Real conversion) const;

  // The fast path, for the many elements that have those bounds and no flags. Returns 1 if this element may
  // need the full `expect`.
  Index expect_ordinary(const DotSums<Real>& dot, const Factor& left, const Factor& right,
                        const Addend& addend, const ExpectedColumns<Real>& elements, Index at) const;
  void expect(const DotSums<Real>& dot, const Factor& left, const Factor& right, const Addend& addend,
              const ExpectedColumns<Real>& elements, Index at) const;
  void expect_stretch(DotProducts<Real>& dots, Index first, Index count, std::span<const double> addends,
                      ExpectedColumns<Real> elements) const;

  Contract contract_;
  Real terms_;
  Real alpha_;
  Real beta_;
  ValueRange alpha_range_;
  ValueRange beta_range_;
  Real scalar_error_;  // relative, from rounding alpha and beta to the compute format
  TypicalSum<Real> additions_;
  TypicalParts<Real> parts_;
  Real whole_roundoff_;  // of the sum, if that is rounded to the partial format whole
  Real fixed_roundoff_;  // the roundings that happen once: a product, alpha, beta
  Real growth_;          // the proven relative error, all of the above together
  Real underflow_;
  Real usual_underflow_;
  Real ref_error_;
  Real largest_sum_;
  Real largest_partial_;
  Real flushed_below_;  // 0 if nothing is flushed
  Real whole_underflow_;
  Real largest_input_;
  Real vanishes_below_;
  Index on_any_sum_;  // each of these four is a set of ElementFlag
  Index on_large_sum_;
  Index on_large_part_;
  Index on_nonfinite_value_;
  Index exact_precision_;
  Index lowest_exact_bit_;
  Real exact_steps_;  // an exact sum is below this times its factors' steps; Inf disables the fast path
};

}  // namespace ulpfuzz
