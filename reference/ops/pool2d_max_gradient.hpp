// The gradient of max pooling.
#pragma once

#include "reference/op/screen_program.hpp"
#include "reference/ops/pool2d_windows.hpp"

namespace ulpfuzz::pool2d {

// A place is row * width + column in an image of x.
struct MaxWindow {
  double maximum;
  Index first_maximum;
  bool tied;
};

// The first of tied maxima gets the gradient, as in PyTorch.
template <class Real>
struct FirstMaximum {
  FirstMaximum(const Tensors& inputs, const Contract& contract, const Case& test_case)
      : gradient(inputs[0]),
        x(inputs[1]),
        windows(test_case),
        width(x.shape()[3]),
        image_size(x.shape()[2] * width),
        images(x.shape()[0] * x.shape()[1]),
        flushed_below(contract.flush_to_zero ? min_normal(contract.compute) : 0),
        budget(contract, windows.overlap(), 1, 0),
        floor(budget.floor_for(gradient.dtype)) {}

  // Where subnormal numbers may be flushed, they tie with zero.
  ULPFUZZ_PORTABLE double compared(double value) const {
    return std::fabs(value) < flushed_below ? 0 : value;
  }

  ULPFUZZ_PORTABLE Index window_number(Index image, Index row, Index column) const {
    return (image * windows.out_h + row) * windows.out_w + column;
  }

  // Calls on_tie(place, first maximum) for each later maximum.
  template <class OnTie>
  ULPFUZZ_PORTABLE MaxWindow find(Index image, Index out_row, Index out_column, OnTie on_tie) const {
    const Image values(x, image);
    const Rectangle inputs = windows.inputs_of(out_row, out_column);
    MaxWindow window{compared(largest_in(values, inputs)), kNoElement, false};
    inputs.for_each([&](Index row, Index column) {
      if (compared(values(row, column)) != window.maximum) return;
      window.tied = window.first_maximum != kNoElement;
      if (window.tied) {
        on_tie(row * width + column, window.first_maximum);
      } else {
        window.first_maximum = row * width + column;
      }
    });
    return window;
  }

  // Also adds to `flags` those that hold for any choice among tied maxima.
  ULPFUZZ_PORTABLE Expected<Real> expect(Index image, Index place, const MaxWindow* found,
                                         unsigned& flags) const {
    const Image terms(gradient, image);
    Sum<Real> sum(floor);
    windows.outputs_of(place / width, place % width).for_each([&](Index row, Index column) {
      const MaxWindow& window = found[window_number(image, row, column)];
      const double term = terms(row, column);
      if (std::isnan(window.maximum)) flags |= kUnspecified;
      if (window.first_maximum == place) sum.add(term);
      // A target may multiply by a mask, and zero times Inf is NaN.
      if (!std::isfinite(term) && (window.first_maximum != place || window.tied)) flags |= kMayBeNonfinite;
    });
    Expected<Real> expected = sum.expect(budget);
    expected.flags |= flags;
    return expected;
  }

  TensorView gradient;
  TensorView x;
  Windows windows;
  Index width;
  Index image_size;
  Index images;
  double flushed_below;
  DotBudget<Real> budget;
  MagnitudeFloor floor;
};

// A target that chooses another of tied maxima is a suspect here, and the host's reference follows its
// choice.
class MaxGradientScreen {
 public:
  using Constants = FirstMaximum<double>;

  ULPFUZZ_PORTABLE MaxGradientScreen(const Constants& rule, const PlainCase& /*inputs*/, ScreenTables& tables,
                                     int /*variant*/)
      : rule_(rule),
        found_(tables.add(rule.window_number(rule.images, 0, 0), 2 * rule.windows.taps(), [&](Index number) {
          const Index row = number / rule.windows.out_w;
          return rule.find(row / rule.windows.out_h, row % rule.windows.out_h, number % rule.windows.out_w,
                           [](Index /*place*/, Index /*first*/) {});
        })) {
    tables.note_terms(rule.windows.overlap());
  }

  ULPFUZZ_PORTABLE Expected<double> expect(int /*operand*/, Index position) const {
    unsigned flags = 0;
    return rule_.expect(position / rule_.image_size, position % rule_.image_size, found_, flags);
  }

 private:
  const Constants& rule_;
  const MaxWindow* found_;
};

Reference max_gradient_reference(const Case& test_case, const Tensors& inputs, const Contract& contract);

}  // namespace ulpfuzz::pool2d
