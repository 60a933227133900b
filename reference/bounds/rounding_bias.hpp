// Whether the rounding errors of one long chain of additions point the same way.
#pragma once

#include <vector>

#include "core/tensor.hpp"

namespace ulpfuzz {

// A chain of additions that may lose more than this share of its sum is not a sound algorithm.
constexpr double kLargestChainError = 1.0 / 16;

// A term is rounded to the spacing of the running sum. Those errors cancel if the terms fall evenly between
// the sum's steps. They do not if the terms are equal, take few values, or are smaller than a step.
class RoundingBias {
 public:
  void add(double term) {
    if (seen_++ % stride_ != 0) return;
    sample_.push_back(term);
    if (std::ssize(sample_) == kLargestSample) thin_out();
  }

  // From 0, where the errors make a random walk, to 1, where each is half a step and they add up. `step` is
  // the spacing of the largest running sum.
  double share(double step) const;

 private:
  static constexpr Index kLargestSample = Index{1} << 17;

  void thin_out();

  std::vector<double> sample_;  // every `stride_`th term
  Index stride_ = 1;
  Index seen_ = 0;
};

}  // namespace ulpfuzz
