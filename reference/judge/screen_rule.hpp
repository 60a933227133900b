// What one thread of the screen does with an element. It passes only what the host would not report.
#pragma once

#include "reference/judge/error_tally.hpp"
#include "reference/judge/group_verdict.hpp"
#include "reference/judge/screen_tally.hpp"

namespace ulpfuzz {

// An element's part in the typical-error test of its group.
struct GroupShare {
  double excess = 0;
  double typical = 0;  // 0 if it takes no part
  bool exceeds_typical = false;

  // The group passes unless one of its elements exceeds the typical error and these add up to more than 0.
  ULPFUZZ_PORTABLE double surplus() const {
    return typical > 0 ? (excess / typical) * (excess / typical) - 1 : 0;
  }
};

// Where the errors of an output are tallied, if its statistics are wanted.
struct ScreenStretches {
  Index count = 0;
  const Index* bounds = nullptr;
  Expected<double>* expectations = nullptr;  // of every element, which the judging pass leaves here
  ErrorTally* tallies = nullptr;
  UlpHistogram* histogram = nullptr;
};

// One output of one tile, as plain data.
struct ScreenOutput {
  ScreenOutput(int operand_number, const TensorView& output, const Contract& declared)
      : operand(operand_number),
        values{output.dtype, output.geometry.merged(), output.data},
        size(output.size()),

        contract(declared),
        rule(output.dtype, declared) {}

  ULPFUZZ_PORTABLE double at(Index position) const {
    const auto& [shape, strides] = values.geometry;
    Index offset = 0;
    for (int axis = shape.rank() - 1; axis > 0; --axis) {
      const Index rest = position / shape[axis];
      offset += (position - rest * shape[axis]) * strides[axis];
      position = rest;
    }
    return load_value(values.dtype, values.data, offset + position * strides[0]);
  }

  // The last three are the calling thread's own.
  ULPFUZZ_PORTABLE GroupShare screen(Index position, double got, Expected<double> expected,
                                     Accuracy& accuracy, Index& doubts, ScreenFailures& failures) const {
    if (stretches.count > 0) stretches.expectations[position] = expected;
    if (size < kGroupElements) expected.typical = typical_among_few(expected, size);
    const auto measure = rule.measure(got, expected);
    const auto [verdict, error, rounding] = measure;
    ++accuracy.elements;
    accuracy.undecided += verdict == Verdict::undecided ? 1 : 0;
    const Excuse excuse = excuse_for(expected.flags, verdict, contract);
    if (verdict < Verdict::above_typical) {
      failures[class_of(excuse, verdict)].add(error > 0 ? error / (expected.budget + rounding) : 0, position);
    } else if (verdict == Verdict::unsettled || (is_failure(verdict) && excuse == Excuse::none)) {
      ++doubts;
    }
    if (excuse == Excuse::none) {
      // A new maximum is rare, and a division slow.
      const double ulp = rule.ulp(expected.value);
      if (error > accuracy.max_ulp * ulp) accuracy.max_ulp = error / ulp;
      if (error > accuracy.budget_share * (expected.budget + rounding))
        accuracy.budget_share = error / (expected.budget + rounding);
    }
    return {greater(0.0, error - rounding - expected.ref_error),
            counts_in_group(got, expected) ? expected.typical : 0, rule.exceeds_typical(measure, expected)};
  }

  // Returns the element's error in ULP, as `ErrorTally::add` does.
  ULPFUZZ_PORTABLE double add_error(Index position, ErrorTally& tally) const {
    const double got = at(position);
    const Expected<double> expected = stretches.expectations[position];
    return tally.add(rule, contract, got, expected, rule.measure(got, expected));
  }

  int operand;
  TensorView values;
  Index size;
  Index sampled = -1;  // a position
  Contract contract;
  ElementRule<double> rule;
  ScreenStretches stretches;
};

}  // namespace ulpfuzz
