// One step of torch.optim.SGD, after its first, and of torch.optim.Adam.
#include "reference/ops/optimizers.hpp"

#include "core/error.hpp"
#include "reference/bounds/formula/formula_op.hpp"

namespace ulpfuzz::ops {
namespace {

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
}  // namespace ulpfuzz::ops
