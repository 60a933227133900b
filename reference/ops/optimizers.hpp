// The formulas of a step of SGD and of Adam.
#pragma once

#include "reference/bounds/formula/formula.hpp"

namespace ulpfuzz::ops {

enum OptimizerOperand { kParam, kGrad, kFirstMoment, kSecondMoment };

template <class Math>
class Sgd {
 public:
  using Number = typename Math::Number;

  ULPFUZZ_PORTABLE Sgd(const Math& math, const PlainCase& inputs, ScreenTables& /*tables*/)
      : math_(math),
        inputs_(inputs),
        decays_(inputs.attribute("weight_decay") != 0),
        nesterov_(inputs.attribute("nesterov") != 0),
        rate_(math.scalar(inputs.attribute("lr"))),
        momentum_(math.scalar(inputs.attribute("momentum"))),
        undamped_(math.exactly(1) - math.scalar(inputs.attribute("dampening"))),
        decay_(math.scalar(inputs.attribute("weight_decay"))) {}

  ULPFUZZ_PORTABLE Number at(int operand, Index position) const {
    const Cell cell(position, inputs_[kParam].shape()[1]);
    const Number param = math_.input(cell.in(inputs_[kParam]));
    Number step = math_.input(cell.in(inputs_[kGrad]));
    if (decays_) step = step + decay_ * param;
    if (inputs_[kFirstMoment].present()) {
      const Number velocity = momentum_ * math_.input(cell.in(inputs_[kFirstMoment])) + undamped_ * step;
      if (operand == kFirstMoment) return velocity;
      step = nesterov_ ? step + momentum_ * velocity : velocity;
    }
    // With a rate of zero the gradient need not be read.
    const bool may_skip = math_.rough(rate_) == 0 && !std::isfinite(math_.rough(step));
    return math_.with(param - rate_ * step, may_skip ? kUnspecified : 0U);
  }

 private:
  const Math& math_;
  const PlainCase& inputs_;
  bool decays_;
  bool nesterov_;
  Number rate_;
  Number momentum_;
  Number undamped_;
  Number decay_;
};

template <class Math>
class Adam {
 public:
  using Number = typename Math::Number;

  ULPFUZZ_PORTABLE Adam(const Math& math, const PlainCase& inputs, ScreenTables& /*tables*/)
      : math_(math),
        inputs_(inputs),
        decays_(inputs.attribute("weight_decay") != 0),
        decoupled_(inputs.attribute("decoupled_weight_decay") != 0),
        rate_(math.scalar(inputs.attribute("lr"))),
        eps_(math.scalar(inputs.attribute("eps"))),
        decay_(math.scalar(inputs.attribute("weight_decay"))),
        first_(math, inputs.attribute("beta1"), inputs.attribute("step")),
        second_(math, inputs.attribute("beta2"), inputs.attribute("step")),
        step_size_(rate_ / first_.correction),
        root_correction_(sqrt(second_.correction)) {}

  ULPFUZZ_PORTABLE Number at(int operand, Index position) const {
    const Cell cell(position, inputs_[kParam].shape()[1]);
    const auto read = [&](int which) { return math_.input(cell.in(inputs_[which])); };
    Number param = read(kParam);
    const Number grad = decays_ && !decoupled_ ? read(kGrad) + decay_ * param : read(kGrad);
    const Number mean = first_.blend(math_, read(kFirstMoment), grad);
    if (operand == kFirstMoment) return mean;
    const Number square = second_.blend(math_, read(kSecondMoment), grad * grad);
    if (operand == kSecondMoment) return square;

    if (decays_ && decoupled_) param = param * (math_.exactly(1) - rate_ * decay_);
    // The correction may go under the root, where it can overflow.
    const Number root = math_.either(sqrt(square) / root_correction_, sqrt(square / second_.correction));
    const Number ratio = mean / (root + eps_);
    const Number update =
        math_.in_any_order(step_size_ * ratio,
                           span_of<typename Math::Size>(math_.size(rate_), 1 / math_.rough(first_.correction),
                                                        math_.size(mean), 1 / math_.rough(root + eps_)));
    return math_.with(param - update, cell.in(inputs_[kSecondMoment]) < 0 ? kUnspecified : 0U);
  }

 private:
  // An exponential moving average. Its scalars may be worked out in the compute format.
  struct Average {
    ULPFUZZ_PORTABLE Average(const Math& math, double decay, double step)
        : kept(math.scalar(decay)), added(math.exactly(1) - kept) {
      Number power = math.exactly(1);
      Number square = kept;
      for (auto rest = static_cast<Index>(step); rest > 0; rest /= 2, square = square * square) {
        if (rest % 2 == 1) power = power * square;
      }
      correction =
          math.exactly(1) - math.rounded_at(power, (2 * math.contract().ulp_limit + 1) * math.size(power));
    }

    ULPFUZZ_PORTABLE Number blend(const Math& math, const Number& old, const Number& fresh) const {
      return math.either(kept * old + added * fresh, old + added * (fresh - old));
    }

    Number kept;
    Number added;
    Number correction;
  };

  const Math& math_;
  const PlainCase& inputs_;
  bool decays_;
  bool decoupled_;
  Number rate_;
  Number eps_;
  Number decay_;
  Average first_;
  Average second_;
  Number step_size_;
  Number root_correction_;
};

}  // namespace ulpfuzz::ops
