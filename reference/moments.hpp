// The mean and variance of many numbers, and how far a stable algorithm may be from them.
#pragma once

#include <array>

#include "reference/reference.hpp"

namespace ulpfuzz {

template <class Real>
struct Moments {
  Real mean = 0;
  Real variance = 0;  // biased
  Real mean_magnitude = 0;

  Real mean_square() const { return variance + mean * mean; }
};

template <class Real>
struct MomentErrors {
  Real mean = 0;
  Real variance = 0;
};

constexpr Index kMomentBlock = 512;

// How many roundings of the screen lie between a value and its sum, at most.
constexpr Index moments_screen_depth(Index count) {
  return std::min(count, kMomentBlock) + ceil_div(count, kMomentBlock);
}

template <class Real>
Moments<Real> screen_moments(const TensorView& values) {
  const auto average = [&, count = values.size()](auto term) {
    std::array<double, kMomentBlock>
        block;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled by `read`
    Real total = 0;
    for (Index first = 0; first < count; first += kMomentBlock) {
      const auto part =
          std::span(block).first(static_cast<std::size_t>(std::min(kMomentBlock, count - first)));
      values.read(first, part);
      Real sum = 0;
      for (const Real value : part) sum += term(value);
      total += sum;
    }
    return total / static_cast<Real>(count);
  };
  Moments<Real> moments;
  moments.mean = average([](Real value) { return value; });
  moments.mean_magnitude = average([](Real value) { return std::fabs(value); });
  moments.variance = average([&](Real value) { return (value - moments.mean) * (value - moments.mean); });
  return moments;
}

inline Moments<Precise> exact_moments(const TensorView& values) {
  const Index count = values.size();
  Moments<Precise> moments;
  moments.mean =
      precise_sum(count, [&](Index i) { return values.at_position(i); }) / static_cast<double>(count);
  moments.variance = precise_sum(count,
                                 [&](Index i) {
                                   const Precise deviation = values.at_position(i) - moments.mean;
                                   return deviation * deviation;
                                 }) /
                     static_cast<double>(count);
  return moments;
}

// Covers two passes, Welford's updates and pairwise merging, with at most `depth` additions after any value.
// One pass over x and x^2 is not covered: its error grows with mean^2, and this one with mean * deviation.
template <class Real>
MomentErrors<Real> moment_errors(const Moments<Real>& moments, Real depth, Real roundoff, Real underflow) {
  const Real growth = 2 * (depth + 4) * roundoff;
  const Real mean = growth * moments.mean_magnitude + (depth + 4) * underflow;
  const Real cross_term = 2 * growth * std::sqrt(moments.variance) * std::sqrt(moments.mean_square());
  return {mean, cross_term + mean * mean * (1 + growth) + 2 * (depth + 4) * underflow};
}

}  // namespace ulpfuzz
