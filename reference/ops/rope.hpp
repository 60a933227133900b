// The formula of rotary position embedding.
#pragma once

#include "reference/bounds/formula/formula.hpp"

namespace ulpfuzz::ops {

template <class Math>
class Rope {
 public:
  ULPFUZZ_PORTABLE Rope(const Math& math, const PlainCase& inputs, ScreenTables& /*tables*/)
      : math_(math),
        x_(inputs[0]),
        cos_(inputs[1]),
        sin_(inputs[2]),
        interleaved_(inputs.attribute("interleaved") != 0) {}

  ULPFUZZ_PORTABLE typename Math::Number at(int /*operand*/, Index position) const {
    const Axes& shape = x_.shape();
    const Cell feature(position, shape[3]);
    const Cell token(feature.row, shape[2]);
    const Cell head(token.row, shape[1]);
    const Line x = Line::in_head(x_, head.row, head.column, token.column);
    const Index distance = interleaved_ ? 1 : shape[3] / 2;
    const Index pair = interleaved_ ? feature.column / 2 : feature.column % distance;
    const bool is_first = feature.column / distance % 2 == 0;
    // Most models multiply and add in separate ops, so a product has the dtype that its factors share.
    const auto times = [&](const TensorView& table, double value) {
      return math_.stored(math_.product(value, Line::row(table, token.column)[pair]),
                          table.dtype == x_.dtype ? x_.dtype : DType::f64);
    };
    return times(cos_, x[feature.column]) +
           times(sin_, is_first ? -x[feature.column + distance] : x[feature.column - distance]);
  }

 private:
  const Math& math_;
  const TensorView& x_;
  const TensorView& cos_;
  const TensorView& sin_;
  bool interleaved_;
};

}  // namespace ulpfuzz::ops
