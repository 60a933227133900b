// The windows of a pooling, and sums over them.
#pragma once

#include "reference/bounds/dot_budget.hpp"
#include "reference/ops/sliding_window.hpp"

namespace ulpfuzz::pool2d {

inline WindowAxis pool_window(const Case& test_case, const std::string& size, const char* taps) {
  const Index stride = window_attribute(test_case, "stride_" + size, 0);
  return {test_case.dim(size), test_case.dim(taps),
          stride > 0 ? stride : std::max<Index>(test_case.dim(taps), 1),
          window_attribute(test_case, "pad_" + size, 0)};
}

struct Interval {
  Index first;
  Index end;

  ULPFUZZ_PORTABLE Index size() const { return std::max<Index>(end - first, 0); }
};

struct Rectangle {
  Interval rows;
  Interval columns;

  ULPFUZZ_PORTABLE Index size() const { return rows.size() * columns.size(); }

  template <class Body>
  ULPFUZZ_PORTABLE void for_each(Body body) const {
    for (Index row = rows.first; row < rows.end; ++row) {
      for (Index column = columns.first; column < columns.end; ++column) body(row, column);
    }
  }

  Precise precise_total(const std::function<Precise(Index, Index)>& term) const {
    return precise_sum(size(), [&](Index i) {
      return term(rows.first + i / columns.size(), columns.first + i % columns.size());
    });
  }
};

class Windows {
 public:
  explicit Windows(const Case& test_case)
      : rows(pool_window(test_case, "h", "r")),
        columns(pool_window(test_case, "w", "s")),
        out_h(rows.outputs()),
        out_w(columns.outputs()) {}

  ULPFUZZ_PORTABLE Rectangle inputs_of(Index row, Index column) const {
    return {inputs(rows, row), inputs(columns, column)};
  }
  ULPFUZZ_PORTABLE Rectangle outputs_of(Index row, Index column) const {
    return {outputs(rows, out_h, row), outputs(columns, out_w, column)};
  }
  ULPFUZZ_PORTABLE Index taps() const { return rows.taps * columns.taps; }

  // The most windows that lie over one input.
  ULPFUZZ_PORTABLE Index overlap() const {
    return std::min(out_h, ceil_div(rows.taps, rows.stride)) *
           std::min(out_w, ceil_div(columns.taps, columns.stride));
  }

  WindowAxis rows;
  WindowAxis columns;
  Index out_h;
  Index out_w;

 private:
  ULPFUZZ_PORTABLE static Interval inputs(const WindowAxis& axis, Index output) {
    const Index start = output * axis.stride - axis.pad;
    return {std::max<Index>(start, 0), std::min(start + axis.taps, axis.size)};
  }

  ULPFUZZ_PORTABLE static Interval outputs(const WindowAxis& axis, Index count, Index input) {
    const Index padded = input + axis.pad;
    return {padded < axis.taps ? 0 : (padded - axis.taps) / axis.stride + 1,
            std::min(padded / axis.stride + 1, count)};
  }
};

// One channel of one sample.
class Image {
 public:
  ULPFUZZ_PORTABLE Image(const TensorView& tensor, Index number)
      : tensor_(&tensor),
        origin_(number / tensor.shape()[1] * tensor.geometry.strides[0] +
                number % tensor.shape()[1] * tensor.geometry.strides[1]) {}

  ULPFUZZ_PORTABLE double operator()(Index row, Index column) const {
    const Index offset = origin_ + row * tensor_->geometry.strides[2] + column * tensor_->geometry.strides[3];
    return load_value(tensor_->dtype, tensor_->data, offset);
  }

 private:
  const TensorView* tensor_;
  Index origin_;
};

ULPFUZZ_PORTABLE double largest_in(const Image& image, const Rectangle& window) {
  double largest = -HUGE_VAL;
  window.for_each([&](Index row, Index column) {
    const double value = image(row, column);
    if (value > largest || std::isnan(value)) largest = value;
  });
  return largest;
}

// A sum of values, each over a whole divisor, with what DotBudget must know of it.
template <class Real>
class Sum {
 public:
  ULPFUZZ_PORTABLE explicit Sum(MagnitudeFloor floor) : floor_(floor) {}

  ULPFUZZ_PORTABLE void add(double value, Index divisor = 1) {
    if (value == 0) return;
    if (!std::isfinite(value)) {
      nonfinite_ += value;
      return;
    }
    Real term = value;
    Real magnitude = floor_.raise(std::fabs(value));
    values_.include(std::fabs(value));
    if (divisor != last_divisor_) note_divisor(divisor);
    if (divisor != 1) {
      term /= static_cast<Real>(divisor);
      magnitude /= static_cast<Real>(divisor);
    }
    block_ += term;
    sums_.magnitude += magnitude;
    sums_.squares += magnitude * magnitude;
    if (++count_ % kDotBlock == 0) end_block();
  }

  ULPFUZZ_PORTABLE Expected<Real> expect(const DotBudget<Real>& budget) {
    end_block();
    if (nonfinite_ != 0) sums_.sum = nonfinite_;
    return budget.expect(sums_, values_, factors_, 0);
  }

  ULPFUZZ_PORTABLE Real magnitude() const { return sums_.magnitude; }

 private:
  ULPFUZZ_PORTABLE void end_block() {
    sums_.sum += block_;
    block_ = 0;
    sums_.peak = std::max(sums_.peak, std::fabs(sums_.sum));
  }

  ULPFUZZ_PORTABLE void note_divisor(Index divisor) {
    last_divisor_ = divisor;
    factors_.include(1 / static_cast<double>(divisor));
    // Only the reciprocal of a power of two is exact in any format.
    if (count_ones(static_cast<std::uint64_t>(divisor)) != 1) factors_.widest = ValueRange::kNoBits;
  }

  MagnitudeFloor floor_;
  DotSums<Real> sums_;
  Real block_ = 0;
  double nonfinite_ = 0;
  Index count_ = 0;
  Index last_divisor_ = 0;
  ValueRange values_;
  ValueRange factors_;
};

}  // namespace ulpfuzz::pool2d
