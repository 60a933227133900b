// The formulas of batch_norm and its gradients.
#pragma once

#include "reference/bounds/formula/formula.hpp"
#include "reference/bounds/formula/standardized.hpp"

namespace ulpfuzz::ops {

enum BatchNormOperand { kX, kRunningMean, kRunningVar, kWeight, kBias, kOut, kSaveMean, kSaveInvstd };

// Of a Case or a PlainCase.
template <class AnyCase>
ULPFUZZ_PORTABLE double samples_of(const AnyCase& test_case) {
  return static_cast<double>(test_case.dim("n")) * static_cast<double>(test_case.dim("h")) *
         static_cast<double>(test_case.dim("w"));
}

// The channel of a position in a batch of images, and its number among that channel's samples.
struct Pixel {
  ULPFUZZ_PORTABLE Pixel(Index position, const Axes& shape) {
    const Index area = shape[2] * shape[3];
    const Cell plane(position / area, shape[1]);
    channel = plane.column;
    sample = plane.row * area + position % area;
  }
  ULPFUZZ_PORTABLE double in(const TensorView& images) const {
    return Line::channel(images, channel)[sample];
  }

  Index channel;
  Index sample;
};

template <class Math>
class BatchNorm {
 public:
  using Number = typename Math::Number;

  ULPFUZZ_PORTABLE BatchNorm(const Math& math, const PlainCase& inputs, ScreenTables& tables)
      : math_(math),
        inputs_(inputs),
        training_(inputs.attribute("training") != 0),
        momentum_(inputs.attribute("momentum")),
        eps_(inputs.attribute("eps")),
        samples_(samples_of(inputs)),
        weight_(Line::vector(inputs[kWeight], 1)),
        bias_(Line::vector(inputs[kBias])),
        channels_(tables, inputs.dim("c"), static_cast<Index>(samples_),
                  [this](Index c) { return summarise(c); }) {}

  ULPFUZZ_PORTABLE Number at(int operand, Index position) const {
    if (operand == kOut) {
      const Pixel pixel(position, inputs_[kX].shape());
      return channels_[pixel.channel].standardized.scaled(pixel.in(inputs_[kX]), weight_[pixel.channel],
                                                          bias_[pixel.channel], DType::f64);
    }
    const Channel& channel = channels_[position];
    if (operand == kSaveMean) return channel.standardized.mean;
    if (operand == kSaveInvstd) return channel.standardized.invstd;
    const double old = Line::vector(inputs_[operand])[position];
    if (operand == kRunningMean) return blend(old, channel.standardized.mean);
    return blend(old, channel.variance * (math_.scalar(samples_) / math_.scalar(samples_ - 1)));
  }

 private:
  struct Channel {
    Standardized<Math> standardized;
    Number variance;
  };

  ULPFUZZ_PORTABLE Channel summarise(Index c) const {
    const auto running = [&](int operand) { return math_.input(Line::vector(inputs_[operand])[c]); };
    const Moments<Number> moments = training_ ? math_.moments(Line::channel(inputs_[kX], c))
                                              : Moments<Number>{running(kRunningMean), running(kRunningVar)};
    return {Standardized<Math>::of(math_, moments, eps_), moments.variance};
  }

  // Also allows the form old + momentum * (fresh - old). At momentum 1 the old value need not be read.
  ULPFUZZ_PORTABLE Number blend(double old, const Number& fresh) const {
    const Number momentum = math_.scalar(momentum_);
    const Number blended =
        math_.by_way_of((math_.exactly(1) - momentum) * math_.input(old) + momentum * fresh,
                        std::fabs(old) + math_.size(fresh));
    return math_.with(math_.rounded_at(blended, 3 * std::fabs(old)),
                      momentum_ == 1 && !std::isfinite(old) ? kUnspecified : 0U);
  }

  const Math& math_;
  const PlainCase& inputs_;
  bool training_;
  double momentum_;
  double eps_;
  double samples_;
  Line weight_;
  Line bias_;
  PerGroup<Math, Channel> channels_;
};

template <class Math>
class BatchNormGradient {
 public:
  ULPFUZZ_PORTABLE BatchNormGradient(const Math& math, const PlainCase& inputs, ScreenTables& tables)
      : grad_out_(inputs[0]),
        x_(inputs[1]),
        weight_(Line::vector(inputs[2], 1)),
        channels_(tables, inputs.dim("c"), static_cast<Index>(samples_of(inputs)),
                  [&, eps = inputs.attribute("eps")](Index c) {
                    const Line x = Line::channel(x_, c);
                    return StandardizedGradient<Math>(Standardized<Math>::of(math, x, true, eps),
                                                      Line::channel(grad_out_, c), x, Line::constant(1),
                                                      true);
                  }) {}

  ULPFUZZ_PORTABLE typename Math::Number at(int operand, Index position) const {
    if (operand == kGradWeight) return channels_[position].projection_sum();
    if (operand == kGradBias) return channels_[position].gradient_sum();
    const Pixel pixel(position, x_.shape());
    return channels_[pixel.channel].grad_x(pixel.in(grad_out_), pixel.in(x_), 1, weight_[pixel.channel]);
  }

 private:
  enum { kGradWeight = 4, kGradBias };

  const TensorView& grad_out_;
  const TensorView& x_;
  Line weight_;
  PerGroup<Math, StandardizedGradient<Math>> channels_;
};

}  // namespace ulpfuzz::ops
