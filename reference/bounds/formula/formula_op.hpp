// Makes an Op from a formula, as formula.hpp describes one.
#pragma once

#include <optional>

#include "reference/bounds/formula/formula.hpp"
#include "reference/op/op.hpp"

namespace ulpfuzz {

template <class Real, class Formula, class PreciseFormula, class... Variant>
class FormulaReference final : public FastReference<Real> {
 public:
  FormulaReference(const Tensors& inputs, const Contract& contract, const Case& test_case, double exact_cost,
                   Variant... variant)
      : inputs_(test_case, inputs),
        exact_cost_(exact_cost),
        math_(contract, inputs),
        precise_math_(contract, inputs),
        formula_(math_, inputs_, no_tables_, variant...),
        variant_(variant...) {}

  void expect_columns(int operand, Index first, Index count, ExpectedColumns<Real> columns) const override {
    run_formula<BoundedMath<Real>>([&] {
      for (Index i = 0; i < count; ++i) columns.set(i, to_expected<Formula>(formula_.at(operand, first + i)));
    });
  }

  Index batch_size() const override { return kCachedBatch; }

  Precise exact(int operand, Index position) const override {
    std::call_once(precise_made_, [&] {
      precise_formula_.emplace(precise_math_, inputs_, no_tables_, std::get<Variant>(variant_)...);
    });
    return precise_formula_->at(operand, position);
  }

  double exact_cost() const override { return exact_cost_; }

 private:
  PlainCase inputs_;
  mutable ScreenTables no_tables_{nullptr, ScreenTables::kJudging, false, 0, 1};
  double exact_cost_;
  BoundedMath<Real> math_;
  PreciseMath precise_math_;
  Formula formula_;
  std::tuple<Variant...> variant_;
  mutable std::once_flag precise_made_;
  mutable std::optional<PreciseFormula> precise_formula_;
};

// Rough nanoseconds.
struct FormulaCosts {
  double fast;              // for each element of the product of the dims
  double precise;           // for each term behind one element
  double fast_per_row = 0;  // for an op with a dim named "rows"
};

template <template <class> class Formula, class... Variant>
class FormulaOp : public Op {
 public:
  FormulaOp(OpSchema schema, FormulaCosts costs, Variant... variant)
      : Op(std::move(schema)), costs_(costs), variant_(variant...) {}

  double work(const Case& test_case) const override {
    const double rows = costs_.fast_per_row > 0 ? static_cast<double>(test_case.dim("rows")) : 0;
    return 2 * costs_.fast * Op::work(test_case) + costs_.fast_per_row * rows;
  }

  Reference reference(const Case& test_case, const Tensors& inputs, const Contract& contract) const override {
    return make_reference<ReferenceIn>(inputs, contract, test_case,
                                       costs_.precise * (precise_terms(test_case) + 4),
                                       std::get<Variant>(variant_)...);
  }

  std::optional<ScreenProgram> screen(const Case& /*test_case*/, const Tensors& inputs,
                                      const Contract& contract) const override {
    return ScreenProgram::of<FormulaScreen<Formula, Variant...>>(
        ScreenMath(contract, inputs), static_cast<int>(std::get<Variant>(variant_))...);
  }

 protected:
  // The most terms behind one element.
  virtual double precise_terms(const Case& test_case) const { return static_cast<double>(terms(test_case)); }

 private:
  template <class Real>
  using ReferenceIn = FormulaReference<Real, Formula<BoundedMath<Real>>, Formula<PreciseMath>, Variant...>;

  FormulaCosts costs_;
  std::tuple<Variant...> variant_;
};

inline bool is_gradient(const Case& test_case) { return test_case.operands.front().name == "grad_out"; }

// The dims of an op on rows. An elementwise op sums nothing.
inline std::vector<DimSpec> row_dims(DimRole columns = DimRole::reduction) {
  return {{"rows", "row", 64, DimRole::row}, {"cols", "column", 64, columns}};
}

inline OperandSpec matrix_operand(std::string name, Access access, Content content = Content::numbers) {
  return {.name = std::move(name), .access = access, .axes = {"rows", "cols"}, .content = content};
}

}  // namespace ulpfuzz
