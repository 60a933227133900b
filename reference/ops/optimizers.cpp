// One step of torch.optim.SGD, after its first, and of torch.optim.Adam.
#include "core/error.hpp"
#include "reference/bounds/formula/formula_op.hpp"

namespace ulpfuzz {
namespace {

enum OptimizerOperand { kParam, kGrad, kFirstMoment, kSecondMoment };

template <class Math>
class Sgd {
 public:
  using Number = typename Math::Number;

  Sgd(const Math& math, const Tensors& inputs, const Case& test_case)
      : math_(math),
        inputs_(inputs),
        decays_(test_case.attribute("weight_decay") != 0),
        nesterov_(test_case.attribute("nesterov") != 0),
        rate_(math.scalar(test_case.attribute("lr"))),
        momentum_(math.scalar(test_case.attribute("momentum"))),
        undamped_(math.exactly(1) - math.scalar(test_case.attribute("dampening"))),
        decay_(math.scalar(test_case.attribute("weight_decay"))) {}

  Number at(int operand, Index position) const {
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
  const Tensors& inputs_;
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

  Adam(const Math& math, const Tensors& inputs, const Case& test_case)
      : math_(math),
        inputs_(inputs),
        decays_(test_case.attribute("weight_decay") != 0),
        decoupled_(test_case.attribute("decoupled_weight_decay") != 0),
        rate_(math.scalar(test_case.attribute("lr"))),
        eps_(math.scalar(test_case.attribute("eps"))),
        decay_(math.scalar(test_case.attribute("weight_decay"))),
        first_(math, test_case.attribute("beta1"), test_case.attribute("step")),
        second_(math, test_case.attribute("beta2"), test_case.attribute("step")),
        step_size_(rate_ / first_.correction),
        root_correction_(sqrt(second_.correction)) {}

  Number at(int operand, Index position) const {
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
    Average(const Math& math, double decay, double step)
        : kept(math.scalar(decay)), added(math.exactly(1) - kept) {
      Number power = math.exactly(1);
      Number square = kept;
      for (auto rest = static_cast<Index>(step); rest > 0; rest /= 2, square = square * square) {
        if (rest % 2 == 1) power = power * square;
      }
      correction =
          math.exactly(1) - math.rounded_at(power, (2 * math.contract().ulp_limit + 1) * math.size(power));
    }

    Number blend(const Math& math, const Number& old, const Number& fresh) const {
      return math.either(kept * old + added * fresh, old + added * (fresh - old));
    }

    Number kept;
    Number added;
    Number correction;
  };

  const Math& math_;
  const Tensors& inputs_;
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

const AttributeSpec kRate{"lr", 1e-3, {0.01, 0.1, 1, 1e-5}};
const AttributeSpec kWeightDecay{"weight_decay", 0, {0.01, 0.1, 1e-4}};
const OperandSpec kParamSpec = matrix_operand("param", Access::in_place);
const OperandSpec kGradSpec = matrix_operand("grad", Access::input);

class SgdOp final : public FormulaOp<Sgd> {
 public:
  SgdOp()
      : FormulaOp({"sgd",
                   "a step of gradient descent, with momentum and weight decay",
                   row_dims(DimRole::other),
                   {kRate,
                    {"momentum", 0, {0.9}},
                    {"dampening", 0, {0.1, 0.5}},
                    kWeightDecay,
                    {"nesterov", 0, {1}}},
                   {kParamSpec, kGradSpec, matrix_operand("momentum_buffer", Access::in_place)}},
                  {.fast = 50, .precise = 3 * kPreciseTermCost}) {}

  Access access(const Case& test_case, int operand) const override {
    return operand == kFirstMoment && test_case.attribute("momentum") == 0 ? Access::absent
                                                                           : Op::access(test_case, operand);
  }

 private:
  void validate_rules(const Case& test_case) const override {
    for (const char* name : {"lr", "weight_decay"}) require_range(test_case, name, 0, 1e6);
    for (const char* name : {"momentum", "dampening"}) require_range(test_case, name, 0, 1);
    require_whole(test_case, "nesterov", 0, 1);
    if (test_case.attribute("nesterov") != 0 &&
        (test_case.attribute("momentum") == 0 || test_case.attribute("dampening") != 0))
      throw InputError("nesterov needs a momentum, and no dampening");
  }
};

class AdamOp final : public FormulaOp<Adam> {
 public:
  AdamOp()
      : FormulaOp({"adam",
                   "a step of Adam, or of AdamW with decoupled_weight_decay",
                   row_dims(DimRole::other),
                   {kRate,
                    {"beta1", 0.9, {0.5, 0.99, 0}},
                    {"beta2", 0.999, {0.95, 0.99}},
                    {"eps", 1e-8, {1e-6, 1e-3, 1e-15}},
                    kWeightDecay,
                    {"decoupled_weight_decay", 0, {1}},
                    {"step", 1, {2, 10, 1000, 100'000}}},
                   {kParamSpec,
                    kGradSpec,
                    matrix_operand("exp_avg", Access::in_place),
                    {"exp_avg_sq", Access::in_place, {"rows", "cols"}, false, true}}},
                  {.fast = 300, .precise = 30 * kPreciseTermCost}) {}

 private:
  void validate_rules(const Case& test_case) const override {
    for (const char* name : {"lr", "weight_decay", "eps"}) require_range(test_case, name, 0, 1e6);
    for (const char* name : {"beta1", "beta2"}) require_range(test_case, name, 0, 0.999999);
    require_whole(test_case, "decoupled_weight_decay", 0, 1);
    require_whole(test_case, "step", 1, Index{1} << 40);
  }
};

const OpRegistration kSgd(std::make_unique<SgdOp>());
const OpRegistration kAdam(std::make_unique<AdamOp>());

}  // namespace
}  // namespace ulpfuzz
