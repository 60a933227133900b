// Group normalisation, as torch.nn.functional.group_norm, and its gradients.
#include "reference/ops/group_norm.hpp"

#include "core/error.hpp"
#include "reference/bounds/formula/formula_op.hpp"
#include "reference/op/workloads.hpp"

namespace ulpfuzz::ops {
namespace {

template <template <class> class Formula>
class GroupNormOp final : public FormulaOp<Formula>, public Workloads {
 public:
  GroupNormOp(OpSchema schema, double fast_cost)
      : FormulaOp<Formula>(std::move(schema), {.fast = fast_cost, .precise = 8 * kPreciseTermCost}) {}

  bool sums_exactly() const override { return false; }
  Index terms(const Case& test_case) const override { return Op::terms(test_case) / groups_of(test_case); }

  double reference_bytes(const Case& test_case) const override {
    if (!is_gradient(test_case)) return 0;
    const double groups = terms(test_case) > 0 ? all_groups(test_case) : 0;
    return (groups + static_cast<double>(test_case.dim("c"))) *
           sizeof(Standardized<BoundedMath<long double>>);
  }
  double work(const Case& test_case) const override {
    return FormulaOp<Formula>::work(test_case) + 400 * all_groups(test_case);
  }

  std::vector<NamedShape> named_shapes() const override {
    const auto shape = [](const char* name, Index n, Index c, Index side, double groups) {
      return NamedShape{name, {{"n", n}, {"c", c}, {"h", side}, {"w", side}}, {{"groups", groups}}};
    };
    return {shape("small", 8, 8, 8, 2), shape("square", 32, 32, 32, 8), shape("unet", 2, 320, 64, 32),
            shape("transformer", 32, 768, 14, 32), shape("tall", kTallRows, 4, 1, 1)};
  }

 private:
  static constexpr Index kMostGroups = Index{1} << 30;

  // Also for a case that is not valid yet.
  static Index groups_of(const Case& test_case) {
    return static_cast<Index>(std::clamp<double>(test_case.attribute("groups"), 1, kMostGroups));
  }
  static double all_groups(const Case& test_case) {
    return static_cast<double>(test_case.dim("n")) * static_cast<double>(groups_of(test_case));
  }

  double precise_terms(const Case& test_case) const override {
    return static_cast<double>(terms(test_case) + 8) *
           static_cast<double>(is_gradient(test_case) ? test_case.dim("n") + 1 : 1);
  }
  void validate_rules(const Case& test_case) const override {
    require_whole(test_case, "groups", 1, kMostGroups);
    require_range(test_case, "eps", 0, 1e30);
    if (test_case.dim("c") % groups_of(test_case) != 0) throw InputError("groups must divide c");
  }
  // With fewer channels than groups, each channel becomes a group, as in instance norm.
  void repair_rules(Case& test_case) const override {
    Index& channels = test_case.dim("c");
    if (channels > 0 && channels < groups_of(test_case))
      test_case.attribute("groups") = static_cast<double>(channels);
    channels -= channels % groups_of(test_case);
  }
};

// The op and its gradients.
std::array<OpRegistration, 2> group_norm_ops() {
  const std::vector<std::string> images{"n", "c", "h", "w"};
  OpSchema forward{"group_norm",
                   "out = (x - mean) / sqrt(var + eps) * weight + bias, in each sample's groups of channels",
                   {{"n", "sample", 8, DimRole::row},
                    {"c", "channel", 8, DimRole::reduction},
                    {"h", "row", 8, DimRole::reduction},
                    {"w", "column", 8, DimRole::reduction}},
                   {{"groups", 2, {1, 3, 4, 8, 32}}, {"eps", 1e-5, {1e-3, 1e-6, 1e-12, 0}}},
                   {{"x", Access::input, images},
                    {"weight", Access::input, {"c"}, true},
                    {"out", Access::output, images}}};
  OpSchema backward = gradient_schema(forward);
  backward.summary = "the gradients of group_norm";
  backward.operands.push_back({"grad_weight", Access::output, {"c"}});
  backward.operands.push_back({"grad_bias", Access::output, {"c"}});
  forward.operands.insert(forward.operands.end() - 1, {"bias", Access::input, {"c"}, true});
  return {OpRegistration(std::make_unique<GroupNormOp<GroupNorm>>(forward, 70)),
          OpRegistration(std::make_unique<GroupNormOp<GroupNormGradient>>(backward, 240))};
}

const auto kGroupNormOps = group_norm_ops();

}  // namespace
}  // namespace ulpfuzz::ops
