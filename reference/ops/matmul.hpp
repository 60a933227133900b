// The screen of matmul.
#pragma once

#include "reference/bounds/screen_products.hpp"

namespace ulpfuzz::ops {

class MatmulScreen {
 public:
  using Constants = ProductConstants;

  ULPFUZZ_PORTABLE MatmulScreen(const Constants& constants, const PlainCase& inputs, ScreenTables& tables,
                                int /*variant*/)
      : budget_(constants.budget),
        c_(inputs[2]),
        reads_c_(inputs.attribute("beta") != 0),
        products_({inputs[0], inputs[1], c_.shape()[0], c_.shape()[1], c_.shape()[2], inputs.dim("k")},
                  constants, tables) {}

  ULPFUZZ_PORTABLE Expected<double> expect(int /*operand*/, Index position) const {
    const auto product = products_.at(position);
    const Axes& strides = c_.geometry.strides;
    const Index offset = product.batch * strides[0] + product.left * strides[1] + product.right * strides[2];
    return budget_.expect(product.sums, products_.of_left(product), products_.of_right(product),
                          reads_c_ ? load_value(c_.dtype, c_.data, offset) : 0);
  }

 private:
  // The rows of a, and the columns of b.
  struct Factors {
    struct Vector {
      ULPFUZZ_PORTABLE const std::byte* address(Index term) const { return first + term * step; }

      const std::byte* first;
      Index step;  // in bytes
    };

    ULPFUZZ_PORTABLE Vector vector(bool is_left, Index batch, Index number) const {
      const TensorView& matrix = is_left ? a : b;
      const Axes& strides = matrix.geometry.strides;
      return {matrix.data + (batch * strides[0] + number * strides[is_left ? 1 : 2]) * size_of(matrix.dtype),
              strides[is_left ? 2 : 1] * size_of(matrix.dtype)};
    }

    const TensorView& a;
    const TensorView& b;
    Index batches;
    Index lefts;
    Index rights;
    Index terms;
  };

  const DotBudget<double>& budget_;
  const TensorView& c_;
  bool reads_c_;
  ScreenProducts<Factors> products_;
};

}  // namespace ulpfuzz::ops
