#pragma once

#include <cmath>

#include "kernels/common/pairwise_sum_call.hpp"

namespace ulpfuzz::api {

// A team works on one group or channel: it sums terms, and shares out elements. This one is a single thread.
template <class Number>
struct OneThread {
  using Real = Number;

  template <class Term>
  ULPFUZZ_HOST_DEVICE static Real sum(std::int64_t count, Term term) {
    return sum_of<PairwiseSum<Real>>(count, term);
  }
  template <class Visit>
  ULPFUZZ_HOST_DEVICE static void for_each(std::int64_t count, Visit visit) {
    for (std::int64_t i = 0; i < count; ++i) visit(i);
  }
};

template <class Real>
struct GroupScale {
  Real mean, invstd;
};

// Of all samples together.
inline std::int64_t group_count(const View& x, std::int64_t groups) {
  return x.shape[1] > 0 && x.shape[2] > 0 && x.shape[3] > 0 ? x.shape[0] * groups : 0;
}

// One sample's group of channels, by its number among those of all samples.
template <class T, class Team>
struct NormGroup {
  using Real = typename Team::Real;

  ULPFUZZ_HOST_DEVICE NormGroup(const View& input, std::int64_t groups, std::int64_t number, double eps)
      : x(input),
        sample(number / groups),
        first(number % groups * (x.shape[1] / groups)),
        area(x.shape[2] * x.shape[3]),
        size(x.shape[1] / groups * area) {
    scale.mean = mean([&](std::int64_t i) { return read(x, i); });
    const Real variance =
        mean([&](std::int64_t i) { return (read(x, i) - scale.mean) * (read(x, i) - scale.mean); });
    scale.invstd = 1 / std::sqrt(variance + static_cast<Real>(eps));
  }

  template <class Term>
  ULPFUZZ_HOST_DEVICE Real mean(Term term) const {
    return Team::sum(size, term) / static_cast<Real>(size);
  }
  ULPFUZZ_HOST_DEVICE T& at(const View& images, std::int64_t i) const {
    return images.at<T>(sample, first + i / area, i % area / x.shape[3], i % x.shape[3]);
  }
  ULPFUZZ_HOST_DEVICE Real read(const View& images, std::int64_t i) const {
    return static_cast<Real>(at(images, i));
  }
  ULPFUZZ_HOST_DEVICE Real of_channel(const View& optional, std::int64_t i, Real absent) const {
    return optional.data != nullptr ? static_cast<Real>(optional.at<T>(first + i / area)) : absent;
  }
  ULPFUZZ_HOST_DEVICE Real normalized(std::int64_t i) const {
    return (read(x, i) - scale.mean) * scale.invstd;
  }

  ULPFUZZ_HOST_DEVICE void forward(const View& weight, const View& bias, const View& out) const {
    Team::for_each(size, [&](std::int64_t i) {
      at(out, i) = static_cast<T>(normalized(i) * of_channel(weight, i, 1) + of_channel(bias, i, 0));
    });
  }

  ULPFUZZ_HOST_DEVICE void backward(const View& grad_out, const View& weight, const View& grad_x) const {
    const auto g = [&](std::int64_t i) { return read(grad_out, i) * of_channel(weight, i, 1); };
    const Real level = mean(g);
    const Real slope = mean([&](std::int64_t i) { return g(i) * normalized(i); });
    Team::for_each(size, [&](std::int64_t i) {
      at(grad_x, i) = static_cast<T>((g(i) - level - normalized(i) * slope) * scale.invstd);
    });
  }

  const View& x;
  std::int64_t sample, first, area, size;
  GroupScale<Real> scale{};
};

// The gradients of one channel's weight and bias, given the scale of every group.
template <class T, class Team, class Real>
ULPFUZZ_HOST_DEVICE void sum_channel(const View& grad_out, const View& x, const View& grad_weight,
                                     const View& grad_bias, std::int64_t groups,
                                     const GroupScale<Real>* scales, std::int64_t c) {
  const std::int64_t area = x.shape[2] * x.shape[3];
  const auto read = [&](const View& images, std::int64_t i) {
    return static_cast<Real>(images.at<T>(i / area, c, i % area / x.shape[3], i % x.shape[3]));
  };
  const Real of_bias = Team::sum(x.shape[0] * area, [&](std::int64_t i) { return read(grad_out, i); });
  const Real of_weight = Team::sum(x.shape[0] * area, [&](std::int64_t i) {
    const GroupScale<Real>& scale = scales[i / area * groups + c / (x.shape[1] / groups)];
    return read(grad_out, i) * ((read(x, i) - scale.mean) * scale.invstd);
  });
  Team::for_each(1, [&](std::int64_t /*only*/) {
    grad_weight.at<T>(c) = static_cast<T>(of_weight);
    grad_bias.at<T>(c) = static_cast<T>(of_bias);
  });
}

}  // namespace ulpfuzz::api
