// The screen of a convolution's three passes.
#pragma once

#include "reference/bounds/screen_products.hpp"
#include "reference/ops/conv2d_terms.hpp"

namespace ulpfuzz::ops {

class ConvolutionScreen {
 public:
  struct Constants {
    ProductConstants products;
    ConvolutionTerms terms;
    Index samples;
  };

  ULPFUZZ_PORTABLE ConvolutionScreen(const Constants& constants, const PlainCase& /*inputs*/,
                                     ScreenTables& tables, int /*variant*/)
      : budget_(constants.products.budget),
        factors_(constants.terms, constants.samples),
        products_(factors_, constants.products, tables) {}

  ULPFUZZ_PORTABLE Expected<double> expect(int /*operand*/, Index position) const {
    const auto product = products_.at(position);
    const ConvolutionTerms& terms = factors_.convolution;
    const ConvolutionTerms::Element element = factors_.element(product.batch, product.left, product.right);
    return terms.expect(budget_, element, product.sums, products_.of_left(product),
                        products_.of_right(product), [&] {
                          for (Index tap = 0; tap < terms.taps(); ++tap) {
                            if (terms.factors(element, tap).is_hole) return true;
                          }
                          return false;
                        });
  }

 private:
  // A batch is one group of one sample. Its kernels are on the left, and its patches on the right.
  struct Factors {
    struct Vector {
      ULPFUZZ_PORTABLE const std::byte* address(Index term) const {
        const Index taps_per_row = convolution.kernels.shape()[3];
        const Index line = term / taps_per_row;
        const Index plane = line / convolution.kernels.shape()[2];
        Index row = line - plane * convolution.kernels.shape()[2];
        Index column = term - line * taps_per_row;
        if (!is_kernel) {
          row = convolution.patch_coordinate(2, element.row, row);
          column = convolution.patch_coordinate(3, element.column, column);
          if (row == kNoElement || column == kNoElement) return nullptr;
        }
        const TensorView& tensor = is_kernel ? convolution.kernels : convolution.patches;
        const Axes& strides = tensor.geometry.strides;
        const Index start = is_kernel ? element.kernel.offset(plane, strides[0], strides[1])
                                      : element.patch.offset(plane, strides[0], strides[1]);
        return tensor.data + (start + row * strides[2] + column * strides[3]) * size_of(tensor.dtype);
      }

      const ConvolutionTerms& convolution;
      ConvolutionTerms::Element element;
      bool is_kernel;
    };

    ULPFUZZ_PORTABLE Factors(const ConvolutionTerms& of, Index samples)
        : convolution(of),
          groups(of.group_channels > 0 ? of.channels / of.group_channels : 0),
          batches(samples * groups),
          lefts(of.group_channels),
          rights(of.places[0] * of.places[1] * of.places[2]),
          terms(of.count()) {}

    ULPFUZZ_PORTABLE ConvolutionTerms::Element element(Index batch, Index left, Index right) const {
      return convolution.element_at(batch / groups, batch % groups * lefts + left, right);
    }

    ULPFUZZ_PORTABLE Vector vector(bool is_left, Index batch, Index number) const {
      return {convolution, element(batch, is_left ? number : 0, is_left ? 0 : number), is_left};
    }

    const ConvolutionTerms& convolution;
    Index groups;
    Index batches;
    Index lefts;
    Index rights;
    Index terms;
  };

  const DotBudget<double>& budget_;
  Factors factors_;
  ScreenProducts<Factors> products_;
};

}  // namespace ulpfuzz::ops
