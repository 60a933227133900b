#include "reference/bounds/dot_products.hpp"

#include "reference/bounds/panel.hpp"

namespace ulpfuzz {
namespace {

// Adds one block of terms to the totals, starting at line `first_line` and at place `first` in each line.
void append_block(const Panel& ones, const Panel& others, DotProducts<double>& products, Index first_line,
                  Index first) {
  const DotColumns<double> corner = products.line(first_line);
  const auto add = [&](Panel::Plane plane, double* totals) {
    add_products(ones.plane(plane), others.plane(plane), ones.terms(), totals + first,
                 products.line_stride());
  };
  add(Panel::kMagnitudes, corner.magnitude);
  add(Panel::kSquares, corner.squares);
  add(Panel::kValues, corner.sum);
  with_wide_vectors([&] {
    const Index end = first + ceil_div(others.count(), kGroup) * kGroup;
    for (Index i = 0; i < ones.count(); ++i) {
      const DotColumns<double> line = products.line(first_line + i);
      ULPFUZZ_NO_OVERLAP
      for (Index j = first; j < end; ++j) line.peak[j] = greater(line.peak[j], std::fabs(line.sum[j]));
    }
  });
}

void append_block(const Panel& ones, const Panel& others, DotProducts<long double>& products,
                  Index first_line, Index first) {
  for (Index i = 0; i < ones.count(); ++i) {
    const double* one_values = ones.vector(Panel::kValues, i);
    const double* one_magnitudes = ones.vector(Panel::kMagnitudes, i);
    for (Index j = 0; j < others.count(); ++j) {
      const double* other_values = others.vector(Panel::kValues, j);
      const double* other_magnitudes = others.vector(Panel::kMagnitudes, j);
      long double sum = 0;
      long double magnitudes = 0;
      long double squares = 0;
      double nonfinite = 0;  // kept apart, as x87 arithmetic on NaN and Inf is very slow
      for (Index at = 0; at < ones.terms() * kGroup; at += kGroup) {
        if (!std::isfinite(one_values[at]) || !std::isfinite(other_values[at])) {
          nonfinite += one_values[at] * other_values[at];
          continue;
        }
        const long double magnitude = static_cast<long double>(one_magnitudes[at]) * other_magnitudes[at];
        sum += static_cast<long double>(one_values[at]) * other_values[at];
        magnitudes += magnitude;
        squares += magnitude * magnitude;
      }
      products.line(first_line + i).append(first + j, {sum + nonfinite, magnitudes, squares});
    }
  }
}

}  // namespace

template <class Real>
void add_dot_products(DotProducts<Real>& result, const VectorSet& left, const VectorSet& right, Index terms,
                      MagnitudeFloor left_floor, MagnitudeFloor right_floor) {
  Panel left_panel(left, left_floor, terms);
  Panel right_panel(right, right_floor, terms);

  Panel& ones = result.has_lines_for_left() ? left_panel : right_panel;
  Panel& others = result.has_lines_for_left() ? right_panel : left_panel;

  for (Index first_term = 0; first_term < terms; first_term += Panel::kMostTerms) {
    const Index block = std::min(Panel::kMostTerms, terms - first_term);
    for (Index i = 0; i < std::min(left.count, right.count); i += ones.count()) {
      ones.load(i, first_term, block);
      for (Index j = 0; j < std::max(left.count, right.count); j += others.count()) {
        others.load(j, first_term, block);
        append_block(ones, others, result, i, j);
      }
    }
  }
  left_panel.merge_ranges(result.left);
  right_panel.merge_ranges(result.right);
}

template void add_dot_products(DotProducts<double>&, const VectorSet&, const VectorSet&, Index,
                               MagnitudeFloor, MagnitudeFloor);
template void add_dot_products(DotProducts<long double>&, const VectorSet&, const VectorSet&, Index,
                               MagnitudeFloor, MagnitudeFloor);

}  // namespace ulpfuzz
