// Batch normalisation over n, h and w, as torch.nn.functional.batch_norm. docs/budgets.md derives the budget.
#include "core/error.hpp"
#include "core/parallel.hpp"
#include "reference/moments.hpp"
#include "reference/op.hpp"

namespace ulpfuzz {
namespace {

using std::sqrt;

enum OperandIndex { kX, kRunningMean, kRunningVar, kWeight, kBias, kOut, kSaveMean, kSaveInvstd };
constexpr int kChannelAxis = 1;

struct Attributes {
  explicit Attributes(const Case& item)
      : training(item.attribute("training") != 0),
        momentum(item.attribute("momentum")),
        eps(item.attribute("eps")),
        samples(static_cast<double>(item.dim("n")) * static_cast<double>(item.dim("h")) *
                static_cast<double>(item.dim("w"))) {}

  bool training;
  double momentum;
  double eps;
  double samples;  // per channel
};

// One channel's true results, in any precision.
template <class Real>
struct Channel {
  Channel(const Tensors& inputs, Index channel, const Attributes& attributes_in, const Moments<Real>& batch)
      : attributes(attributes_in),
        running_mean(parameter(inputs[kRunningMean], channel, 0)),
        running_var(parameter(inputs[kRunningVar], channel, 1)),
        weight(parameter(inputs[kWeight], channel, 1)),
        bias(parameter(inputs[kBias], channel, 0)),
        moments(attributes.training ? batch : Moments<Real>{running_mean, running_var, 0}),
        invstd(1 / sqrt(moments.variance + attributes.eps)) {}

  static Real parameter(const TensorView& tensor, Index channel, double fallback) {
    return tensor.present() ? tensor.at({channel}) : fallback;
  }

  Real unbiasing() const { return Real(attributes.samples) / (attributes.samples - 1); }

  Real value(int operand, Real x) const {
    const Real kept = 1 - Real(attributes.momentum);
    switch (operand) {
      case kRunningMean: return kept * running_mean + attributes.momentum * moments.mean;
      case kRunningVar: return kept * running_var + attributes.momentum * moments.variance * unbiasing();
      case kSaveMean: return moments.mean;
      case kSaveInvstd: return invstd;
      default: return (x - moments.mean) * invstd * weight + bias;
    }
  }

  Attributes attributes;
  Real running_mean;
  Real running_var;
  Real weight;
  Real bias;
  Moments<Real> moments;
  Real invstd;
};

// An arithmetic whose error is to be bounded: the target's worst case, its honest case, or the screen's.
template <class Real>
struct Precision {
  Real depth;
  Real sum_roundoff;
  Real roundoff;
  Real underflow;
  Real root_ulps;
};

// How far one channel's results may be from the truth in one Precision.
template <class Real>
class ChannelError {
 public:
  ChannelError(const Channel<Real>& channel, const Precision<Real>& precision)
      : channel_(channel), roundoff_(precision.roundoff), underflow_(precision.underflow) {
    const Moments<Real>& moments = channel.moments;
    if (channel.attributes.training) {
      moments_ = moment_errors(moments, precision.depth, precision.sum_roundoff, underflow_);
      moments_.mean += roundoff_ * std::fabs(moments.mean);
    }
    const Real eps = channel.attributes.eps;
    const Real slack = 2 * roundoff_ * (std::fabs(moments.variance) + eps) + 2 * underflow_;
    const Real lowest = moments.variance -
                        (channel.attributes.training ? std::min(moments.variance, moments_.variance) : 0) +
                        eps - slack;
    const Real highest_invstd = lowest > 0 ? 1 / sqrt(lowest) : std::numeric_limits<Real>::infinity();
    const Real lowest_invstd = 1 / sqrt(moments.variance + moments_.variance + eps + slack);
    invstd_ = std::max(highest_invstd - channel.invstd, channel.invstd - lowest_invstd) +
              2 * roundoff_ * (precision.root_ulps + 1) * highest_invstd;
  }

  // Whether variance + eps is surely positive, so that its root has a bound at all.
  bool bounds_invstd() const { return std::isfinite(invstd_); }
  Real highest_invstd() const { return channel_.invstd + invstd_; }

  Real of(int operand, Real x) const {
    const Moments<Real>& moments = channel_.moments;
    switch (operand) {
      case kRunningMean: return blended(channel_.running_mean, moments.mean, moments_.mean);
      case kRunningVar:
        return blended(channel_.running_var, moments.variance * channel_.unbiasing(),
                       moments_.variance * channel_.unbiasing());
      case kSaveMean: return moments_.mean;
      case kSaveInvstd: return invstd_;
      default: break;
    }
    // The roundings are those of the folded form x * scale + shift, which is the less accurate one.
    const Real weight = std::fabs(channel_.weight);
    const Real operands = std::fabs(x) + std::fabs(moments.mean) + moments_.mean;
    const Real inherited =
        weight * (moments_.mean * highest_invstd() + std::fabs(x - moments.mean) * invstd_);
    const Real rounding = 5 * roundoff_ * (operands * highest_invstd() * weight + std::fabs(channel_.bias));
    return inherited + rounding + 2 * underflow_ * (2 + operands + (1 + weight) * (1 + highest_invstd()));
  }

 private:
  Real blended(Real old, Real fresh, Real fresh_error) const {
    const Real momentum = channel_.attributes.momentum;
    return momentum * fresh_error +
           6 * roundoff_ * (std::fabs(old) + momentum * (std::fabs(fresh) + fresh_error)) +
           (4 + std::fabs(fresh)) * underflow_;  // momentum itself may be subnormal
  }

  const Channel<Real>& channel_;
  Real roundoff_;
  Real underflow_;
  MomentErrors<Real> moments_;
  Real invstd_;
};

template <class Real>
class BatchNormScreen final : public Screen<Real> {
 public:
  BatchNormScreen(const Tensors& inputs, const Contract& contract, const Case& item)
      : inputs_(inputs),
        attributes_(item),
        largest_(std::min(max_finite(contract.compute), max_finite(contract.accumulator))),
        moments_(attributes_.training ? static_cast<std::size_t>(item.dim("c")) : 0) {
    const Real samples = attributes_.samples;
    const Real depth = contract.summation_depth > 0
                           ? std::min(samples, static_cast<Real>(contract.summation_depth))
                           : samples;
    const auto underflow = static_cast<Real>(
        std::max(contract.underflow_error(contract.compute), contract.underflow_error(contract.accumulator)));
    proven_ = {depth, unit_roundoff(contract.accumulator, contract.rounding),
               unit_roundoff(contract.compute, contract.rounding), underflow, contract.ulp_limit};
    honest_ = proven_;
    honest_.depth = std::min(depth, 4 * sqrt(samples) + 16);  // a sum in blocks, with a margin of 2
    screen_ = {static_cast<Real>(moments_screen_depth(static_cast<Index>(samples))), kScreenRoundoff<Real>,
               2 * kScreenRoundoff<Real>, kScreenUnderflow<Real>, 1};

    const auto channels_per_piece = static_cast<Index>(1 + 65536 / (attributes_.samples + 1));
    parallel_for(std::ssize(moments_), channels_per_piece, [&](Index first, Index count) {
      for (Index c = first; c < first + count; ++c) moments_[c] = screen_moments<Real>(samples_of(c));
    });
  }

  void expect(int operand, Index first, std::span<Expected<Real>> elements) const override {
    std::vector<double> xs(elements.size());
    if (operand == kOut) inputs_[kX].read(first, xs);
    const Index run = run_length(operand);
    for (Index done = 0; done < std::ssize(elements);) {
      const auto length =
          static_cast<std::size_t>(std::min(run - (first + done) % run, std::ssize(elements) - done));
      expect_in_channel(operand, channel_at(operand, first + done), std::span(xs).subspan(done, length),
                        elements.subspan(done, length));
      done += static_cast<Index>(length);
    }
  }

  Precise exact(int operand, Index position) const override {
    const Index c = channel_at(operand, position);
    const Channel<Precise> channel(inputs_, c, attributes_,
                                   attributes_.training ? exact_moments(samples_of(c)) : Moments<Precise>{});
    return channel.value(operand, operand == kOut ? inputs_[kX].at_position(position) : 0.0);
  }

  double exact_cost() const override {
    return ((attributes_.training ? 3 * attributes_.samples : 0) + 50) * kPreciseTermCost;
  }

 private:
  TensorView samples_of(Index channel) const { return inputs_[kX].slice(kChannelAxis, channel, 1); }
  Index run_length(int operand) const {
    return operand == kOut ? inputs_[kX].shape()[2] * inputs_[kX].shape()[3] : 1;
  }
  Index channel_at(int operand, Index position) const {
    return position / run_length(operand) % inputs_[kX].shape()[kChannelAxis];
  }

  void expect_in_channel(int operand, Index c, std::span<const double> xs,
                         std::span<Expected<Real>> elements) const {
    const Channel<Real> channel(inputs_, c, attributes_,
                                attributes_.training ? moments_[c] : Moments<Real>{});
    const ChannelError<Real> proven(channel, proven_);
    const ChannelError<Real> honest(channel, honest_);
    const ChannelError<Real> screen(channel, screen_);
    for (std::size_t i = 0; i < xs.size(); ++i) {
      const Real x = xs[i];
      Expected<Real>& expected = elements[i];
      expected = {channel.value(operand, x), screen.of(operand, x), proven.of(operand, x),
                  honest.of(operand, x), circumstances(operand, channel, proven, x)};
      if (!std::isfinite(expected.value)) continue;
      if (!std::isfinite(expected.doubt)) expected.doubt = std::numeric_limits<Real>::infinity();
      if (!std::isfinite(expected.budget)) expected.circumstances |= kUnspecified;
    }
  }

  unsigned circumstances(int operand, const Channel<Real>& channel, const ChannelError<Real>& error,
                         Real x) const {
    const Moments<Real>& moments = channel.moments;
    // With an Inf among the samples, a plain sum gives Inf and Welford's update gives NaN.
    if (attributes_.training && !std::isfinite(moments.mean)) return kMayBeNonfinite;
    const bool is_mean = operand == kRunningMean || operand == kSaveMean;
    const Real summand =
        is_mean ? moments.mean_magnitude : std::max(moments.mean_magnitude, moments.mean_square());
    unsigned found =
        attributes_.training && 4 * attributes_.samples * summand > largest_ ? kAvoidableOverflow : 0U;
    if (operand == kRunningMean || operand == kRunningVar) {
      const Real old = operand == kRunningMean ? channel.running_mean : channel.running_var;
      // At momentum 1 the old value need not be read, so its NaN or Inf may or may not show.
      if (!std::isfinite(old)) found |= attributes_.momentum == 1 ? kUnspecified : kMayBeNonfinite;
    } else if (operand != kSaveMean && !std::isnan(moments.variance) && !error.bounds_invstd()) {
      const bool surely_negative = moments.variance < -2 * attributes_.eps - 4 * proven_.underflow;
      if (!surely_negative) found |= kUnspecified;
    } else if (operand == kOut) {
      // Some order of the factors overflows, or meets Inf - Inf where another does not.
      const auto at_least_one = [](Real value) { return std::max<Real>(1, std::fabs(value)); };
      const Real reach = at_least_one(std::fabs(x) + std::fabs(moments.mean)) *
                             at_least_one(error.highest_invstd()) * at_least_one(channel.weight) +
                         std::fabs(channel.bias);
      if (!(2 * reach < largest_)) found |= kMayBeNonfinite;
    }
    return found;
  }

  Tensors inputs_;
  Attributes attributes_;
  Real largest_;
  std::vector<Moments<Real>> moments_;
  Precision<Real> proven_;
  Precision<Real> honest_;
  Precision<Real> screen_;
};

class BatchNorm final : public Op {
 public:
  BatchNorm()
      : Op({.name = "batch_norm",
            .summary = "out = (x - mean) / sqrt(var + eps) * weight + bias, per channel",
            .dims = {{"n", "sample", 8, DimRole::reduction},
                     {"c", "channel", 8, DimRole::row},
                     {"h", "row", 8, DimRole::reduction},
                     {"w", "column", 8, DimRole::reduction}},
            .attributes = {{"training", 0, {1}},
                           {"momentum", 0.1, {0, 1, 0.01, 0.5}},
                           {"eps", 1e-5, {1e-3, 1e-8, 1e-12, 0}}},
            .operands = {{"x", Access::input, {"n", "c", "h", "w"}},
                         {"running_mean", Access::in_place, {"c"}, true},
                         {"running_var", Access::in_place, {"c"}, true, true},
                         {"weight", Access::input, {"c"}, true},
                         {"bias", Access::input, {"c"}, true},
                         {"out", Access::output, {"n", "c", "h", "w"}},
                         {"save_mean", Access::output, {"c"}},
                         {"save_invstd", Access::output, {"c"}}}}) {}

  Access access(const Case& item, int operand) const override {
    const Access in_training = Op::access(item, operand);
    if (item.attribute("training") != 0) return in_training;
    if (operand == kSaveMean || operand == kSaveInvstd) return Access::absent;
    return in_training == Access::in_place ? Access::input : in_training;
  }

  DType usual_dtype(DType main, int operand) const override {
    return operand == kX || operand == kOut || main == DType::f64 ? main : DType::f32;
  }

  double work(const Case& item) const override { return 8 * Op::work(item); }

  Reference reference(const Case& item, const Tensors& inputs, const Contract& contract) const override {
    return make_reference<BatchNormScreen>(inputs, contract, item);
  }

 private:
  void validate_rules(const Case& item) const override {
    const Attributes attributes(item);
    const bool has_running = !item.operands[kRunningMean].omitted;
    if (attributes.training && item.attribute("training") != 1) throw InputError("training must be 0 or 1");
    if (attributes.momentum < 0 || attributes.momentum > 1) throw InputError("momentum must be from 0 to 1");
    if (attributes.eps < 0 || attributes.eps > 1e30) throw InputError("eps must be from 0 to 1e30");
    if (attributes.training && attributes.samples < 2)
      throw InputError("training needs n * h * w to be at least 2");
    if (has_running == item.operands[kRunningVar].omitted) {
      throw InputError("running_mean and running_var are given or left out together");
    }
    if (!attributes.training && !has_running)
      throw InputError("inference needs running_mean and running_var");
  }
};

const OpRegistration kBatchNorm(std::make_unique<BatchNorm>());

}  // namespace
}  // namespace ulpfuzz
