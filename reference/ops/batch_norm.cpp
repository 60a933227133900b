// Batch normalisation over n, h and w, as torch.nn.functional.batch_norm, and its gradients in training.
#include "core/error.hpp"
#include "reference/bounds/formula/formula_op.hpp"
#include "reference/bounds/formula/standardized.hpp"
#include "reference/op/workloads.hpp"

namespace ulpfuzz {
namespace {

enum BatchNormOperand { kX, kRunningMean, kRunningVar, kWeight, kBias, kOut, kSaveMean, kSaveInvstd };

double samples_of(const Case& test_case) {
  return static_cast<double>(test_case.dim("n")) * static_cast<double>(test_case.dim("h")) *
         static_cast<double>(test_case.dim("w"));
}

// The channel of a position in a batch of images, and its number among that channel's samples.
struct Pixel {
  Pixel(Index position, const Axes& shape) {
    const Index area = shape[2] * shape[3];
    const Cell plane(position / area, shape[1]);
    channel = plane.column;
    sample = plane.row * area + position % area;
  }
  double in(const TensorView& images) const { return Line::channel(images, channel)[sample]; }

  Index channel;
  Index sample;
};

template <class Math>
class BatchNorm {
 public:
  using Number = typename Math::Number;

  BatchNorm(const Math& math, const Tensors& inputs, const Case& test_case)
      : math_(math),
        inputs_(inputs),
        training_(test_case.attribute("training") != 0),
        momentum_(test_case.attribute("momentum")),
        eps_(test_case.attribute("eps")),
        samples_(samples_of(test_case)),
        weight_(Line::vector(inputs[kWeight], 1)),
        bias_(Line::vector(inputs[kBias])),
        channels_(test_case.dim("c"), static_cast<Index>(samples_),
                  [this](Index c) { return summarise(c); }) {}

  Number at(int operand, Index position) const {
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

  Channel summarise(Index c) const {
    const auto running = [&](int operand) { return math_.input(Line::vector(inputs_[operand])[c]); };
    const Moments<Number> moments = training_ ? math_.moments(Line::channel(inputs_[kX], c))
                                              : Moments<Number>{running(kRunningMean), running(kRunningVar)};
    return {Standardized<Math>::of(math_, moments, eps_), moments.variance};
  }

  // Also allows the form old + momentum * (fresh - old). At momentum 1 the old value need not be read.
  Number blend(double old, const Number& fresh) const {
    const Number momentum = math_.scalar(momentum_);
    const Number blended =
        math_.by_way_of((math_.exactly(1) - momentum) * math_.input(old) + momentum * fresh,
                        std::fabs(old) + math_.size(fresh));
    return math_.with(math_.rounded_at(blended, 3 * std::fabs(old)),
                      momentum_ == 1 && !std::isfinite(old) ? kUnspecified : 0U);
  }

  const Math& math_;
  const Tensors& inputs_;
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
  BatchNormGradient(const Math& math, const Tensors& inputs, const Case& test_case)
      : grad_out_(inputs[0]),
        x_(inputs[1]),
        weight_(Line::vector(inputs[2], 1)),
        channels_(test_case.dim("c"), static_cast<Index>(samples_of(test_case)),
                  [&, eps = test_case.attribute("eps")](Index c) {
                    const Line x = Line::channel(x_, c);
                    return StandardizedGradient<Math>(Standardized<Math>::of(math, x, true, eps),
                                                      Line::channel(grad_out_, c), x, Line::constant(1),
                                                      true);
                  }) {}

  typename Math::Number at(int operand, Index position) const {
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

const std::vector<std::string> kImages{"n", "c", "h", "w"};
const AttributeSpec kEps{"eps", 1e-5, {1e-3, 1e-8, 1e-12, 0}};

template <template <class> class Formula>
class ChannelOp : public FormulaOp<Formula>, public Workloads {
 public:
  ChannelOp(std::string name, std::string summary, std::vector<AttributeSpec> attributes,
            std::vector<OperandSpec> operands, double fast_cost)
      : FormulaOp<Formula>({std::move(name),
                            std::move(summary),
                            {{"n", "sample", 8, DimRole::reduction},
                             {"c", "channel", 8, DimRole::row},
                             {"h", "row", 8, DimRole::reduction},
                             {"w", "column", 8, DimRole::reduction}},
                            std::move(attributes),
                            std::move(operands)},
                           {.fast = fast_cost, .precise = 8 * kPreciseTermCost}) {}

  bool sums_exactly() const override { return false; }

  DType usual_dtype(DType main, int operand) const override {
    return this->schema().operands[operand].axes == kImages || main == DType::f64 ? main : DType::f32;
  }

  std::vector<NamedShape> named_shapes() const override {
    const auto shape = [&](const char* name, Index n, Index c, Index side) {
      NamedShape named{name, {{"n", n}, {"c", c}, {"h", side}, {"w", side}}};
      if (std::ranges::count(this->schema().attributes, "training", &AttributeSpec::name) > 0)
        named.attributes = {{"training", 1}};
      return named;
    };
    return {shape("small", 8, 8, 8), shape("square", 32, 32, 32), shape("resnet", 32, 64, 56),
            shape("transformer", 32, 768, 14), shape("tall", kTallRows, 4, 1)};
  }

 protected:
  static void validate_statistics(const Case& test_case, bool training) {
    require_range(test_case, "eps", 0, 1e30);
    if (training && samples_of(test_case) < 2) throw InputError("training needs n * h * w to be at least 2");
  }
};

class BatchNormOp final : public ChannelOp<BatchNorm> {
 public:
  BatchNormOp()
      : ChannelOp("batch_norm", "out = (x - mean) / sqrt(var + eps) * weight + bias, per channel",
                  {{"training", 0, {1}}, {"momentum", 0.1, {0, 1, 0.01, 0.5}}, kEps},
                  {{"x", Access::input, kImages},
                   {"running_mean", Access::in_place, {"c"}, true},
                   {"running_var", Access::in_place, {"c"}, true, true},
                   {"weight", Access::input, {"c"}, true},
                   {"bias", Access::input, {"c"}, true},
                   {"out", Access::output, kImages},
                   {"save_mean", Access::output, {"c"}},
                   {"save_invstd", Access::output, {"c"}}},
                  60) {}

  Access access(const Case& test_case, int operand) const override {
    const Access in_training = Op::access(test_case, operand);
    if (test_case.attribute("training") != 0) return in_training;
    if (operand == kSaveMean || operand == kSaveInvstd) return Access::absent;
    return in_training == Access::in_place ? Access::input : in_training;
  }

 private:
  void validate_rules(const Case& test_case) const override {
    const bool training = test_case.attribute("training") != 0;
    const bool has_running = !test_case.operands[kRunningMean].omitted;
    require_whole(test_case, "training", 0, 1);
    require_range(test_case, "momentum", 0, 1);
    validate_statistics(test_case, training);
    if (has_running == test_case.operands[kRunningVar].omitted) {
      throw InputError("running_mean and running_var are given or left out together");
    }
    if (!training && !has_running) throw InputError("inference needs running_mean and running_var");
  }
};

class BatchNormBackwardOp final : public ChannelOp<BatchNormGradient> {
 public:
  BatchNormBackwardOp()
      : ChannelOp("batch_norm_backward", "the gradients of batch_norm in training", {kEps},
                  {{"grad_out", Access::input, kImages},
                   {"x", Access::input, kImages},
                   {"weight", Access::input, {"c"}, true},
                   {"grad_x", Access::output, kImages},
                   {"grad_weight", Access::output, {"c"}},
                   {"grad_bias", Access::output, {"c"}}},
                  180) {}

 private:
  void validate_rules(const Case& test_case) const override { validate_statistics(test_case, true); }
};

const OpRegistration kBatchNorm(std::make_unique<BatchNormOp>());
const OpRegistration kBatchNormBackward(std::make_unique<BatchNormBackwardOp>());

}  // namespace
}  // namespace ulpfuzz
