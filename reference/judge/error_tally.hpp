// The statistics of errors that benchmarks and sweeps report, and the host's loop that takes them.
#pragma once

#include "reference/judge/element_verdict.hpp"
#include "reference/judge/ulp_histogram.hpp"

namespace ulpfuzz {

// Of some elements. NaN or Inf in place of a number is an infinite error, which the sums leave out.
struct ErrorTally {
  // What `add` gives for an element of which the contract promises nothing.
  static constexpr double kExcused = -1;

  // Returns the element's error in ULP.
  template <class Real>
  ULPFUZZ_PORTABLE double add(const ElementRule<Real>& rule, const Contract& contract, Real got,
                              const Expected<Real>& expected,
                              const typename ElementRule<Real>::Measure& measure) {
    const bool is_finite = std::isfinite(got) && std::isfinite(expected.value);
    const bool may_overflow = (contract.narrow_range && measure.verdict == Verdict::spurious_nonfinite) ||
                              (expected.flags & kAvoidableInfinity) != 0 ||
                              measure.verdict == Verdict::undecided;
    if ((expected.flags & (kOutsideDomain | kAvoidableOverflow | kUnspecified)) != 0 ||
        (!is_finite && measure.verdict != Verdict::pass && may_overflow)) {
      ++excused;
      return kExcused;
    }
    double ulp = is_finite || measure.verdict == Verdict::pass ? 0 : HUGE_VAL;
    double share = ulp;
    if (is_finite && measure.error != 0) {
      const Real per_unit = 1 / rule.ulp(expected.value);
      ulp = static_cast<double>(measure.error * per_unit);
      share = static_cast<double>(measure.error / (expected.budget + measure.rounding));
      max_ref_error_ulp = greater(max_ref_error_ulp, static_cast<double>(expected.ref_error * per_unit));
      total_ulp += ulp;
      outward_ulp += std::copysign(
          ulp, static_cast<double>((got - expected.value) * std::copysign(Real{1}, expected.value)));
    }
    finite += is_finite ? 1 : 0;
    failed += is_failure(measure.verdict) ? 1 : 0;
    wrong += measure.verdict < Verdict::over_threshold ? 1 : 0;
    misrounded += ulp > 0.5 ? 1 : 0;
    open += is_open(measure, expected) ? 1 : 0;
    max_ulp = greater(max_ulp, ulp);
    budget_share = greater(budget_share, share);
    return ulp;
  }

  // True if the fast reference is too coarse to tell whether a result is within budget, or correctly rounded.
  template <class Real>
  ULPFUZZ_PORTABLE static bool is_open(const typename ElementRule<Real>::Measure& measure,
                                       const Expected<Real>& expected) {
    return measure.verdict == Verdict::unsettled ||
           (std::fabs(measure.error - measure.rounding) < expected.ref_error && measure.rounding > 0);
  }

  ULPFUZZ_PORTABLE void merge(const ErrorTally& other) {
    excused += other.excused;
    finite += other.finite;
    failed += other.failed;
    wrong += other.wrong;
    misrounded += other.misrounded;
    open += other.open;
    max_ulp = greater(max_ulp, other.max_ulp);
    max_ref_error_ulp = greater(max_ref_error_ulp, other.max_ref_error_ulp);
    budget_share = greater(budget_share, other.budget_share);
    total_ulp += other.total_ulp;
    outward_ulp += other.outward_ulp;
  }

  double mean_of(double total) const { return total / static_cast<double>(std::max<Index>(finite, 1)); }

  Index excused = 0;  // these count in nothing else
  Index finite = 0;
  Index failed = 0;
  Index wrong = 0;  // failed, and by more than a spike
  Index misrounded = 0;
  Index open = 0;
  double max_ulp = 0;
  double max_ref_error_ulp = 0;
  double budget_share = 0;
  double total_ulp = 0;
  double outward_ulp = 0;  // errors towards zero count as negative
};

// The rising positions that cut part of an output into stretches: n + 1 of them for n stretches.
using StretchBounds = std::span<const Index>;

// One warp of the screen takes a stretch, and so does the host where it has to look closer.
constexpr Index kLongestStretch = 2048;

struct StretchErrors {
  ErrorTally total() const {
    ErrorTally all;
    for (const ErrorTally& stretch : stretches) all.merge(stretch);
    return all;
  }

  std::vector<ErrorTally> stretches;
  UlpHistogram histogram;  // of them all
};

// Multiprecision decides up to `decisions` open elements of each stretch. visit(position, got, expected, ulp,
// is_failure) sees every element that is not excused.
template <class Real, class Visit>
StretchErrors measure_stretches(const FastReference<Real>& fast, int operand, const TensorView& output,
                                const Contract& contract, StretchBounds bounds, Index decisions,
                                Visit visit) {
  const ElementRule<Real> rule(output.dtype, contract);
  const bool rounds_to_nearest = contract.rounding == Rounding::nearest && !contract.saturates;
  StretchErrors errors;
  ExpectedBuffer<Real> buffer;
  ExpectedColumns<Real> expectations{};
  std::vector<double> values;
  Index loaded_from = bounds.front();
  for (std::size_t stretch = 1; stretch < bounds.size(); ++stretch) {
    ErrorTally tally;
    Index decisions_left = decisions;
    for (Index position = bounds[stretch - 1]; position < bounds[stretch]; ++position) {
      if (position == loaded_from + std::ssize(values)) {
        loaded_from = position;
        values.resize(static_cast<std::size_t>(std::min(fast.batch_size(), bounds.back() - position)));
        output.read(position, values);
        expectations = buffer.room_for(std::ssize(values));
        fast.expect_columns(operand, position, std::ssize(values), expectations);
      }
      const Real got = values[position - loaded_from];
      const Expected<Real> expected = expectations[position - loaded_from];
      // Most results of a sweep are plainly the nearest number, and pass under any budget. The whole rule
      // would branch on the direction of each error.
      typename ElementRule<Real>::Measure measure{Verdict::pass, std::fabs(got - expected.value),
                                                  rule.ulp(expected.value) / 2};
      if (!rounds_to_nearest || expected.flags != 0 ||
          !(measure.error + expected.ref_error < measure.rounding))
        measure = rule.measure(got, expected);
      if (decisions_left > 0 && ErrorTally::is_open(measure, expected)) {
        --decisions_left;
        const Precise error = Precise(got) - fast.exact(operand, position);
        measure = rule.compare(got, expected, static_cast<Real>(std::fabs(error.rounded())), 0);
      }
      const double ulp = tally.add(rule, contract, got, expected, measure);
      if (ulp == ErrorTally::kExcused) continue;
      errors.histogram.add(ulp);
      visit(position, static_cast<double>(got), expected, ulp, is_failure(measure.verdict));
    }
    errors.stretches.push_back(tally);
  }
  return errors;
}

}  // namespace ulpfuzz
