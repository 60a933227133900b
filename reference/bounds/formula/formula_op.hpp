// Makes an Op from a formula that is written once, for the arithmetics of math.hpp:
//   template <class Math> struct Formula {
//     Formula(const Math&, const Tensors& inputs, const Case&, Variant...);
//     Math::Number at(int operand, Index position) const;   // from several threads at once
//   };
// Where several ops share a formula, each gives its FormulaOp a `Variant` that says which it is.
// One whose honest error is mostly a random walk says so with `static constexpr bool kErrsAtRandom = true`.
#pragma once

#include <optional>

#include "reference/bounds/formula/element_math.hpp"
#include "reference/bounds/formula/per_group.hpp"
#include "reference/op/op.hpp"

namespace ulpfuzz {

template <class Real>
Expected<Real> to_expected(const Bounded<Real>& number, Real spike_over_typical) {
  if (!std::isfinite(number.value)) return {.value = number.value, .flags = number.flags};
  const auto [ref_error, proven, honest] = number.error;
  if (!std::isfinite(ref_error + honest) || (number.flags & kUnspecified) != 0)
    return within_budget(number.value, kUnbounded<Real>, kUnbounded<Real>, number.flags | kUnspecified);
  const Real budget = std::isnan(proven) ? kUnbounded<Real> : proven;
  // The reference's error bound is doubled, because it is itself rounded and was computed from approximate
  // values.
  return {number.value,           2 * ref_error, budget, lesser(spike_over_typical * honest, budget),
          lesser(honest, budget), number.flags};
}

template <class Real, class Formula, class PreciseFormula, class... Variant>
class FormulaReference final : public FastReference<Real> {
 public:
  FormulaReference(const Tensors& inputs, const Contract& contract, Case test_case, double exact_cost,
                   Variant... variant)
      : inputs_(inputs),
        case_(std::move(test_case)),
        exact_cost_(exact_cost),
        math_(contract, inputs_),
        precise_math_(contract, inputs_),
        formula_(math_, inputs_, case_, variant...),
        variant_(variant...) {}

  void expect_columns(int operand, Index first, Index count, ExpectedColumns<Real> columns) const override {
    constexpr Real kMargin = requires { Formula::kErrsAtRandom; } ? kSpikeOverTypical : 1;
    run_formula<BoundedMath<Real>>([&] {
      for (Index i = 0; i < count; ++i) columns.set(i, to_expected(formula_.at(operand, first + i), kMargin));
    });
  }

  Index batch_size() const override { return kCachedBatch; }

  Precise exact(int operand, Index position) const override {
    std::call_once(precise_made_, [&] {
      precise_formula_.emplace(precise_math_, inputs_, case_, std::get<Variant>(variant_)...);
    });
    return precise_formula_->at(operand, position);
  }

  double exact_cost() const override { return exact_cost_; }

 private:
  Tensors inputs_;
  Case case_;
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

// The row and column of a position in a matrix.
struct Cell {
  Cell(Index position, Index columns) : row(position / columns), column(position % columns) {}
  double in(const TensorView& matrix) const { return Line::row(matrix, row)[column]; }

  Index row;
  Index column;
};

}  // namespace ulpfuzz
