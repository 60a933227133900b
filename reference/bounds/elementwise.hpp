// Makes an Op from an elementwise function.
#pragma once

#include "reference/bounds/elementwise_function.hpp"
#include "reference/op/op.hpp"

namespace ulpfuzz {

template <class Function>
struct ElementwiseReferences {
  template <class Real>
  class Of final : public FastReference<Real> {
   public:
    Of(const Tensors& inputs, const Contract& contract)
        : x_(inputs.front()), y_(inputs[inputs.size() - 2]), budget_(contract, inputs.back().dtype) {}

    void expect_columns(int /*operand*/, Index first, Index count,
                        ExpectedColumns<Real> columns) const override {
      std::vector<double> xs(static_cast<std::size_t>(count));
      std::vector<double> ys(xs.size());
      x_.read(first, xs);
      if (y_.data != x_.data) y_.read(first, ys);
      for (Index i = 0; i < count; ++i) columns.set(i, budget_.expect(xs[i], ys[i]));
    }

    Index batch_size() const override { return kCachedBatch; }

    Precise exact(int /*operand*/, Index position) const override {
      const double x = x_.at_position(position);
      const double y = y_.at_position(position);
      // At zeros and infinities IEEE 754 defines the result, and the fast reference has it exactly.
      if (x == 0 || y == 0 || !std::isfinite(x) || !std::isfinite(y))
        return Function::value(Real{x}, Real{y});
      return Function::value(Precise(x), Precise(y));
    }

    double exact_cost() const override { return kPreciseFunctionCost; }

   private:
    TensorView x_;
    TensorView y_;  // the same as x_ for a function of one number
    ElementwiseBudget<Function, Real> budget_;
  };
};

struct ElementwiseSpec {
  std::string name;
  std::string summary;
  bool binary = false;
  bool usually_positive = false;  // of x, the first operand
};

OpSchema elementwise_schema(const ElementwiseSpec& spec);

template <class Function>
class ElementwiseOp final : public Op {
 public:
  explicit ElementwiseOp(const ElementwiseSpec& spec) : Op(elementwise_schema(spec)) {}

  Reference reference(const Case& /*test_case*/, const Tensors& inputs,
                      const Contract& contract) const override {
    return make_reference<ElementwiseReferences<Function>::template Of>(inputs, contract);
  }

  std::optional<ScreenProgram> screen(const Case& /*test_case*/, const Tensors& inputs,
                                      const Contract& contract) const override {
    return ScreenProgram::of<ElementwiseScreen<Function>>({contract, inputs.back().dtype});
  }
};

template <class Function>
OpRegistration register_elementwise(const ElementwiseSpec& spec) {
  return OpRegistration(std::make_unique<ElementwiseOp<Function>>(spec));
}

}  // namespace ulpfuzz
