// The true values and budgets of pooling and of the average's gradient.
#pragma once

#include "reference/op/screen_program.hpp"
#include "reference/ops/pool2d_windows.hpp"

namespace ulpfuzz::pool2d {

enum class Pooling { max, average, max_backward, average_backward };

// Every element is made from one rectangle of one image of the first operand.
template <class Real>
class RectangleBudget {
 public:
  RectangleBudget(const Tensors& inputs, const Contract& contract, const Case& test_case, Pooling pooling)
      : pooling_(pooling),
        contract_(contract),
        source_(inputs[0]),
        height_(inputs[1].shape()[2]),
        width_(inputs[1].shape()[3]),
        windows_(test_case),
        counts_padding_(pooling != Pooling::max && test_case.attribute("count_include_pad") != 0),
        terms_(pooling == Pooling::average_backward ? windows_.overlap() : windows_.taps()),
        budget_(contract, terms_, 1, 0),
        floor_(budget_.floor_for(source_.dtype)),
        underflow_(static_cast<Real>(contract.underflow_error(contract.compute))) {}

  ULPFUZZ_PORTABLE Index terms() const { return terms_; }

  ULPFUZZ_PORTABLE Expected<Real> expect(Index position) const {
    const auto [image, rectangle] = locate(position);
    if (pooling_ == Pooling::max) return expect_maximum(image, rectangle);
    return pooling_ == Pooling::average ? expect_average(image, rectangle)
                                        : expect_gradient(image, rectangle);
  }

  Precise exact(Index position) const {
    const auto [image, rectangle] = locate(position);
    if (pooling_ == Pooling::max) return largest_in(image, rectangle);
    if (pooling_ == Pooling::average)
      return rectangle.precise_total(image) / static_cast<double>(divisor(rectangle));
    return rectangle.precise_total([&, &gradient = image](Index row, Index column) {
      return Precise(gradient(row, column)) / static_cast<double>(divisor(windows_.inputs_of(row, column)));
    });
  }

  double exact_cost() const { return static_cast<double>(2 * terms_ + 4) * kPreciseTermCost; }

 private:
  struct Source {
    Image image;
    Rectangle rectangle;
  };

  ULPFUZZ_PORTABLE Source locate(Index position) const {
    const Index row = position / width_ % height_;
    const Index column = position % width_;
    return {Image(source_, position / width_ / height_), pooling_ == Pooling::average_backward
                                                             ? windows_.outputs_of(row, column)
                                                             : windows_.inputs_of(row, column)};
  }

  ULPFUZZ_PORTABLE Index divisor(const Rectangle& window) const {
    return counts_padding_ ? windows_.taps() : window.size();
  }

  ULPFUZZ_PORTABLE Expected<Real> expect_maximum(const Image& image, const Rectangle& window) const {
    const double largest = largest_in(image, window);
    const bool may_flush = contract_.flush_to_zero && std::fabs(largest) < min_normal(contract_.compute);
    const Real budget = may_flush ? min_normal(contract_.compute) : 0;
    return within_budget<Real>(largest, 0, budget);
  }

  ULPFUZZ_PORTABLE Expected<Real> expect_average(const Image& image, const Rectangle& window) const {
    Sum<Real> sum(floor_);
    window.for_each([&](Index row, Index column) { sum.add(image(row, column)); });
    const Expected<Real> total = sum.expect(budget_);
    if (!std::isfinite(total.value)) return total;
    const auto count = static_cast<Real>(divisor(window));
    const Real value = total.value / count;
    const Real division = 4 * unit_roundoff(contract_.compute, contract_.rounding);
    const auto divided = [&](Real error) {
      if (value == 0 && error == 0) return error;
      return (error / count) * (1 + division) + division * std::fabs(value) + underflow_;
    };
    // The mean of finite values is finite, whatever their sum.
    const unsigned flags = total.flags == kMayBeNonfinite ? kAvoidableOverflow : total.flags;
    return {value,
            total.ref_error / count + 2 * kFastRoundoff<Real> * std::fabs(value),
            divided(total.budget),
            divided(total.spike),
            divided(total.typical),
            flags & ~kExactData};
  }

  ULPFUZZ_PORTABLE Expected<Real> expect_gradient(const Image& gradient, const Rectangle& outputs) const {
    Sum<Real> sum(floor_);
    outputs.for_each([&](Index row, Index column) {
      sum.add(gradient(row, column), divisor(windows_.inputs_of(row, column)));
    });
    Expected<Real> expected = sum.expect(budget_);
    // With one divisor the gradients may be summed first, and that sum may overflow.
    if (terms_ > 1 &&
        sum.magnitude() * static_cast<Real>(windows_.taps()) > max_finite(contract_.accumulator))
      expected.flags |= kAvoidableOverflow;
    return expected;
  }

  Pooling pooling_;
  Contract contract_;
  TensorView source_;
  Index height_;
  Index width_;
  Windows windows_;
  bool counts_padding_;
  Index terms_;
  DotBudget<Real> budget_;
  MagnitudeFloor floor_;
  Real underflow_;
};

class RectangleScreen {
 public:
  using Constants = RectangleBudget<double>;

  ULPFUZZ_PORTABLE RectangleScreen(const Constants& budget, const PlainCase& /*inputs*/, ScreenTables& tables,
                                   int /*variant*/)
      : budget_(budget) {
    tables.note_terms(budget.terms());
  }

  ULPFUZZ_PORTABLE Expected<double> expect(int /*operand*/, Index position) const {
    return budget_.expect(position);
  }

 private:
  const Constants& budget_;
};

}  // namespace ulpfuzz::pool2d
