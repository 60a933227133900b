// Batch normalisation over n, h and w, as torch.nn.functional.batch_norm, and its gradients in training.
#include "reference/ops/batch_norm.hpp"

#include "core/error.hpp"
#include "reference/bounds/formula/formula_op.hpp"
#include "reference/op/workloads.hpp"

namespace ulpfuzz::ops {
namespace {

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
}  // namespace ulpfuzz::ops
