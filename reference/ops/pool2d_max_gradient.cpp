#include "reference/ops/pool2d_max_gradient.hpp"

#include <mutex>
#include <numeric>

#include "core/parallel.hpp"
#include "reference/op/tie_breaking.hpp"
#include "reference/ops/pool2d_windows.hpp"

namespace ulpfuzz::pool2d {
namespace {

// Inputs that share a tied window, directly or through others, are a set. A set's gradients must add up.
class TiedSets {
 public:
  explicit TiedSets(Index size) : parents_(static_cast<std::size_t>(size)) {
    std::iota(parents_.begin(), parents_.end(), Index{0});
  }

  Index find(Index member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void join(Index member, Index other) { parents_[find(member)] = find(other); }

 private:
  std::vector<Index> parents_;
};

// The first of tied maxima gets the gradient, as in PyTorch, unless the target has made another right choice.
template <class Real>
class MaxGradientReference final : public FastReference<Real>, public TieBreaking {
 public:
  MaxGradientReference(const Tensors& inputs, const Contract& contract, const Case& test_case)
      : contract_(contract),
        gradient_(inputs[0]),
        x_(inputs[1]),
        windows_(test_case),
        width_(x_.shape()[3]),
        image_size_(x_.shape()[2] * width_),
        budget_(contract, windows_.overlap(), 1, 0) {}

  void follow(const Tensors& outputs) override { solve_once(&outputs[2]); }

  void expect_columns(int /*operand*/, Index first, Index count,
                      ExpectedColumns<Real> elements) const override {
    solve_once(nullptr);
    for (Index i = 0; i < count; ++i) elements.set(i, solution_.elements[first + i]);
  }

  Precise exact(int /*operand*/, Index position) const override {
    solve_once(nullptr);
    if (solution_.followed[position] != 0) return solution_.elements[position].value;
    const Index image = position / image_size_;
    const Index place = position % image_size_;
    const Image gradient(gradient_, image);
    return windows_.outputs_of(place / width_, place % width_).precise_total([&](Index row, Index column) {
      return window_at(image, row, column).first_maximum == place ? gradient(row, column) : 0;
    });
  }

  double exact_cost() const override {
    return static_cast<double>(windows_.overlap() + 4) * kPreciseTermCost;
  }

 private:
  struct Window {
    double maximum;
    Index first_maximum;
    bool tied;
  };

  struct Solution {
    std::vector<Window> windows;
    std::vector<Expected<Real>> elements;
    std::vector<char> followed;
  };

  // An input that is one of tied maxima, as it may be if the target chose otherwise.
  struct Contender {
    Index place;
    Expected<Real> expected;
  };

  struct Balance {
    long double surplus = 0;
    long double tolerance = 0;
    bool must_be_nonfinite = false;
    bool is_nonfinite = false;
    bool unspecified = false;

    bool holds() const {
      return unspecified || is_nonfinite || (!must_be_nonfinite && std::fabs(surplus) <= tolerance);
    }
  };

  Window& window_at(Index image, Index row, Index column) const {
    return solution_.windows[(image * windows_.out_h + row) * windows_.out_w + column];
  }

  // Where subnormal numbers may be flushed, they tie with zero.
  double compared(double value) const {
    return contract_.flush_to_zero && std::fabs(value) < min_normal(contract_.compute) ? 0 : value;
  }

  void solve_once(const TensorView* output) const {
    std::call_once(solved_, [&] {
      constexpr Index kElementsPerPiece = 1 << 14;
      const Index images = x_.shape()[0] * x_.shape()[1];
      solution_.windows.resize(static_cast<std::size_t>(images * windows_.out_h * windows_.out_w));
      solution_.elements.resize(static_cast<std::size_t>(images * image_size_));
      solution_.followed.resize(solution_.elements.size());
      parallel_for(images, ceil_div(kElementsPerPiece, image_size_), [&](Index first, Index count) {
        for (Index image = first; image < first + count; ++image) solve(image, output);
      });
    });
  }

  TiedSets find_maxima(Index image) const {
    const Image x(x_, image);
    TiedSets sets(image_size_);
    Rectangle{{0, windows_.out_h}, {0, windows_.out_w}}.for_each([&](Index out_row, Index out_column) {
      const Rectangle inputs = windows_.inputs_of(out_row, out_column);
      Window& window =
          window_at(image, out_row, out_column) = {compared(largest_in(x, inputs)), kNoElement, false};
      inputs.for_each([&](Index row, Index column) {
        if (compared(x(row, column)) != window.maximum) return;
        window.tied = window.first_maximum != kNoElement;
        if (window.tied) {
          sets.join(row * width_ + column, window.first_maximum);
        } else {
          window.first_maximum = row * width_ + column;
        }
      });
    });
    return sets;
  }

  // Sets the element for the first maximum, and if it has a tie, returns the right value nearest to `got`.
  std::optional<Contender> solve_element(Index image, Index place, double got) const {
    const Image gradient(gradient_, image);
    const double value = compared(Image(x_, image)(place / width_, place % width_));
    Sum<Real> first(budget_.floor_for(gradient_.dtype));
    Sum<Real> possible = first;
    Real lowest = 0;
    Real highest = 0;
    bool tied = false;
    unsigned flags = 0;
    windows_.outputs_of(place / width_, place % width_).for_each([&](Index row, Index column) {
      const Window& window = window_at(image, row, column);
      const double term = gradient(row, column);
      if (std::isnan(window.maximum)) flags |= kUnspecified;
      if (window.first_maximum == place) first.add(term);
      // A target may multiply by a mask, and zero times Inf is NaN.
      if (!std::isfinite(term) && (window.first_maximum != place || window.tied)) flags |= kMayBeNonfinite;
      if (value != window.maximum) return;
      tied = tied || window.tied;
      if (window.tied && !std::isfinite(term)) return;
      possible.add(std::isfinite(term) ? std::fabs(term) : term);
      lowest += window.tied ? std::min(term, 0.0) : term;
      highest += window.tied ? std::max(term, 0.0) : term;
    });
    Expected<Real>& expected = solution_.elements[image * image_size_ + place] = first.expect(budget_);
    expected.flags |= flags;
    if (!tied) return std::nullopt;
    Expected<Real> other = possible.expect(budget_);
    other.value = got > highest ? highest : (got >= lowest ? got : lowest);
    other.budget += other.ref_error;
    other.spike += other.ref_error;
    other.typical += other.ref_error;
    other.flags |= flags;
    return Contender{place, other};
  }

  void solve(Index image, const TensorView* output) const {
    TiedSets sets = find_maxima(image);
    const auto got_at = [&](Index place) {
      return output != nullptr ? Image(*output, image)(place / width_, place % width_) : 0;
    };
    Expected<Real>* elements = &solution_.elements[image * image_size_];
    std::vector<Contender> contenders;
    for (Index place = 0; place < image_size_; ++place) {
      if (const auto contender = solve_element(image, place, got_at(place))) contenders.push_back(*contender);
    }
    if (output == nullptr || contenders.empty()) return;

    std::vector<Balance> balances(static_cast<std::size_t>(image_size_));
    for (const auto& [place, other] : contenders) {
      Balance& balance = balances[sets.find(place)];
      const double got = got_at(place);
      const Real first = elements[place].value;
      balance.unspecified = balance.unspecified || (other.flags & kUnspecified) != 0;
      balance.must_be_nonfinite = balance.must_be_nonfinite || !std::isfinite(first);
      balance.is_nonfinite = balance.is_nonfinite || !std::isfinite(got);
      if (!std::isfinite(got) || !std::isfinite(first)) continue;
      const double rounding =
          ulp_at(format_of(output->dtype), got) / (contract_.rounding == Rounding::nearest ? 2 : 1);
      balance.surplus += got - static_cast<long double>(first);
      balance.tolerance += other.budget + rounding;
    }
    for (auto& [place, other] : contenders) {
      if (!balances[sets.find(place)].holds()) continue;
      elements[place] = other;
      solution_.followed[image * image_size_ + place] = 1;
    }
  }

  Contract contract_;
  TensorView gradient_;
  TensorView x_;
  Windows windows_;
  Index width_;
  Index image_size_;
  DotBudget<Real> budget_;
  mutable std::once_flag solved_;
  mutable Solution solution_;
};

}  // namespace

Reference max_gradient_reference(const Case& test_case, const Tensors& inputs, const Contract& contract) {
  return make_reference<MaxGradientReference>(inputs, contract, test_case);
}

}  // namespace ulpfuzz::pool2d
