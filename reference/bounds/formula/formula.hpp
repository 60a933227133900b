// A formula is written once, for the arithmetics of math.hpp, and serves the host and the screen:
//   template <class Math> struct Formula {
//     Formula(const Math&, const PlainCase& inputs, ScreenTables&, Variant...);
//     Math::Number at(int operand, Index position) const;   // from several threads at once
//   };
// Its members are ULPFUZZ_PORTABLE. The constructor reads tensors only inside a PerGroup.
// Where several ops share a formula, each gives its FormulaOp a `Variant` that says which it is.
// One whose honest error is mostly a random walk says so with `static constexpr bool kErrsAtRandom = true`.
#pragma once

#include "reference/bounds/formula/bounded_math.hpp"
#include "reference/bounds/formula/moments.hpp"
#include "reference/bounds/formula/per_group.hpp"

namespace ulpfuzz {

template <class Formula>
concept ErrsAtRandom = Formula::kErrsAtRandom;

template <class Formula, class Real>
ULPFUZZ_PORTABLE Expected<Real> to_expected(const Bounded<Real>& number) {
  constexpr Real kMargin = ErrsAtRandom<Formula> ? kSpikeOverTypical : 1;
  if (!std::isfinite(number.value)) return {.value = number.value, .flags = number.flags};
  const auto [ref_error, proven, honest] = number.error;
  if (!std::isfinite(ref_error + honest) || (number.flags & kUnspecified) != 0)
    return within_budget(number.value, kUnbounded<Real>, kUnbounded<Real>, number.flags | kUnspecified);
  const Real budget = std::isnan(proven) ? kUnbounded<Real> : proven;
  // The reference's error bound is doubled, because it is itself rounded and was computed from approximate
  // values.
  return {number.value,           2 * ref_error, budget, lesser(kMargin * honest, budget),
          lesser(honest, budget), number.flags};
}

template <template <class> class Formula, class... Variant>
class FormulaScreen {
 public:
  using Constants = ScreenMath;

  ULPFUZZ_PORTABLE FormulaScreen(const ScreenMath& math, const PlainCase& inputs, ScreenTables& tables,
                                 [[maybe_unused]] int variant)
      : formula_(math, inputs, tables, static_cast<Variant>(variant)...) {}

  ULPFUZZ_PORTABLE Expected<double> expect(int operand, Index position) const {
    return to_expected<Formula<ScreenMath>>(formula_.at(operand, position));
  }

 private:
  Formula<ScreenMath> formula_;
};

// The row and column of a position in a matrix.
struct Cell {
  ULPFUZZ_PORTABLE Cell(Index position, Index columns)
      : row(position / columns), column(position % columns) {}
  ULPFUZZ_PORTABLE double in(const TensorView& matrix) const { return Line::row(matrix, row)[column]; }

  Index row;
  Index column;
};

}  // namespace ulpfuzz
