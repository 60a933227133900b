// Rotary position embedding. The cosines and sines are inputs, as models work them out once for all layers.
#include "reference/ops/rope.hpp"

#include "core/error.hpp"
#include "reference/bounds/formula/formula_op.hpp"
#include "reference/op/workloads.hpp"

namespace ulpfuzz::ops {
namespace {

class RopeOp final : public FormulaOp<Rope>, public Workloads {
 public:
  RopeOp()
      : FormulaOp({"rope",
                   "turns each pair (a, b) of a head into (a cos - b sin, b cos + a sin)",
                   {{"batch", "batch", 1, DimRole::row},
                    {"heads", "head", 2, DimRole::other, 64, {1, 2, 4, 8}},
                    {"positions", "position", 32},
                    {"head_dim", "feature", 64, DimRole::other, 512, {32, 64, 80, 96, 128, 256}}},
                   {{"interleaved", 0, {1}}},
                   {{"x", Access::input, {"batch", "heads", "positions", "head_dim"}},
                    {"cos", Access::input, {"positions", "pairs"}},
                    {"sin", Access::input, {"positions", "pairs"}},
                    {"out", Access::output, {"batch", "heads", "positions", "head_dim"}}},
                   {{"pairs", "pair", 32}}},
                  {.fast = 70, .precise = kPreciseTermCost}) {}

  std::vector<NamedShape> named_shapes() const override {
    const auto shape = [](const char* name, Index batch, Index heads, Index positions, Index head_dim) {
      return NamedShape{
          name, {{"batch", batch}, {"heads", heads}, {"positions", positions}, {"head_dim", head_dim}}};
    };
    return {shape("small", 1, 2, 32, 64), shape("square", 4, 8, 512, 64),
            shape("transformer", 1, 32, 2048, 128), shape("tall", 1, 1, kTallRows, 4)};
  }

 private:
  void validate_rules(const Case& test_case) const override {
    require_whole(test_case, "interleaved", 0, 1);
    if (test_case.dim("head_dim") % 2 != 0) throw InputError("head_dim must be even");
  }
  void repair_rules(Case& test_case) const override {
    Index& head_dim = test_case.dim("head_dim");
    head_dim = head_dim == 1 ? 2 : head_dim / 2 * 2;
  }
  Index derived_extent(const Case& test_case, std::string_view /*dim*/) const override {
    return test_case.dim("head_dim") / 2;
  }
};

const OpRegistration kRope(std::make_unique<RopeOp>());

}  // namespace
}  // namespace ulpfuzz::ops
