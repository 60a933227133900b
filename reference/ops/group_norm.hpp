// The formulas of group_norm and its gradients.
#pragma once

#include "reference/ops/batch_norm.hpp"

namespace ulpfuzz::ops {

// The groups of all samples, numbered in order.
struct ChannelGroups {
  ULPFUZZ_PORTABLE explicit ChannelGroups(const PlainCase& inputs)
      : per_sample(inputs.dim("groups")),
        channels(inputs.dim("c") / per_sample),
        size(samples_of(inputs) > 0 ? channels * inputs.dim("h") * inputs.dim("w") : 0),
        count(size > 0 ? inputs.dim("n") * per_sample : 0) {}

  ULPFUZZ_PORTABLE Index first_channel(Index group) const { return group % per_sample * channels; }
  ULPFUZZ_PORTABLE Line line(const TensorView& images, Index group) const {
    return Line::in_sample(images, group / per_sample, first_channel(group), channels);
  }

  Index per_sample;
  Index channels;  // of one group
  Index size;      // likewise
  Index count;
};

template <class Math>
class GroupNorm {
 public:
  ULPFUZZ_PORTABLE GroupNorm(const Math& math, const PlainCase& inputs, ScreenTables& tables)
      : x_(inputs[0]),
        weight_(Line::vector(inputs[1], 1)),
        bias_(Line::vector(inputs[2])),
        groups_(inputs),
        standardized_(tables, groups_.count, groups_.size, [&, eps = inputs.attribute("eps")](Index group) {
          return Standardized<Math>::of(math, groups_.line(x_, group), true, eps);
        }) {}

  ULPFUZZ_PORTABLE typename Math::Number at(int /*operand*/, Index position) const {
    const Pixel pixel(position, x_.shape());
    return standardized_[position / groups_.size].scaled(pixel.in(x_), weight_[pixel.channel],
                                                         bias_[pixel.channel], DType::f64);
  }

 private:
  const TensorView& x_;
  Line weight_;
  Line bias_;
  ChannelGroups groups_;
  PerGroup<Math, Standardized<Math>> standardized_;
};

template <class Math>
class GroupNormGradient {
 public:
  using Number = typename Math::Number;
  using Size = typename Math::Size;

  ULPFUZZ_PORTABLE GroupNormGradient(const Math& math, const PlainCase& inputs, ScreenTables& tables)
      : math_(math),
        grad_out_(inputs[0]),
        x_(inputs[1]),
        weight_(Line::vector(inputs[2], 1)),
        groups_(inputs),
        forward_(
            tables, groups_.count, groups_.size,
            [this, eps = inputs.attribute("eps")](Index group) {
              return Standardized<Math>::of(math_, groups_.line(x_, group), true, eps);
            },
            true),
        backward_(tables, groups_.count, groups_.size,
                  [this](Index group) {
                    const Line weights = weight_.repeated(groups_.first_channel(group), area());
                    return StandardizedGradient<Math>(forward_[group], groups_.line(grad_out_, group),
                                                      groups_.line(x_, group), weights, true);
                  }),
        channels_(tables, inputs.dim("c"), static_cast<Index>(samples_of(inputs)),
                  [this](Index channel) { return sum_channel(channel); }) {}

  ULPFUZZ_PORTABLE Number at(int operand, Index position) const {
    if (operand == kGradWeight) return channels_[position].weight;
    if (operand == kGradBias) return channels_[position].bias;
    const Pixel pixel(position, x_.shape());
    return backward_[position / groups_.size].grad_x(pixel.in(grad_out_), pixel.in(x_),
                                                     weight_[pixel.channel], 1);
  }

 private:
  enum { kGradWeight = 4, kGradBias };

  struct Channel {
    Number weight;
    Number bias;
  };

  ULPFUZZ_PORTABLE Index area() const { return x_.shape()[2] * x_.shape()[3]; }

  // Kernels commonly walk over the samples in one chain.
  ULPFUZZ_PORTABLE Channel sum_channel(Index channel) const {
    const Line grad_out = Line::channel(grad_out_, channel);
    const Line x = Line::channel(x_, channel);
    auto weight = math_.sum(Honest::any_order);
    auto bias = math_.sum(Honest::any_order);
    for (Index i = 0; i < x.size(); ++i) {
      const Standardized<Math>& group =
          forward_[i / area() * groups_.per_sample + channel / groups_.channels];
      const Number g = math_.input(grad_out[i]);
      const Size span = span_of<Size>(grad_out[i], group.operands(x[i]), math_.size(group.invstd));
      // A sample's terms may be summed before they meet invstd.
      weight.add(
          math_.by_way_of(math_.in_any_order(g * group.value(x[i]), span), span * static_cast<Size>(area())));
      bias.add(g);
    }
    return {weight.total(), bias.total()};
  }

  const Math& math_;
  const TensorView& grad_out_;
  const TensorView& x_;
  Line weight_;
  ChannelGroups groups_;
  PerGroup<Math, Standardized<Math>> forward_;
  PerGroup<Math, StandardizedGradient<Math>> backward_;
  PerGroup<Math, Channel> channels_;
};

}  // namespace ulpfuzz::ops
