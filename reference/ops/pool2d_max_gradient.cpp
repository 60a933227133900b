#include "reference/ops/pool2d_max_gradient.hpp"

#include <mutex>
#include <numeric>

#include "core/parallel.hpp"
#include "reference/op/tie_breaking.hpp"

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

// The first of tied maxima gets the gradient, unless the target has made another right choice.
template <class Real>
class MaxGradientReference final : public FastReference<Real>, public TieBreaking {
 public:
  MaxGradientReference(const Tensors& inputs, const Contract& contract, const Case& test_case)
      : contract_(contract), first_(inputs, contract, test_case) {}

  void follow(const Tensors& outputs) override { solve_once(&outputs[2]); }

  void expect_columns(int /*operand*/, Index first, Index count,
                      ExpectedColumns<Real> elements) const override {
    solve_once(nullptr);
    for (Index i = 0; i < count; ++i) elements.set(i, solution_.elements[first + i]);
  }

  Precise exact(int /*operand*/, Index position) const override {
    solve_once(nullptr);
    if (solution_.followed[position] != 0) return solution_.elements[position].value;
    const Index image = position / first_.image_size;
    const Index place = position % first_.image_size;
    const Image gradient(first_.gradient, image);
    return first_.windows.outputs_of(place / first_.width, place % first_.width)
        .precise_total([&](Index row, Index column) {
          return window_at(image, row, column).first_maximum == place ? gradient(row, column) : 0;
        });
  }

  double exact_cost() const override {
    return static_cast<double>(first_.windows.overlap() + 4) * kPreciseTermCost;
  }

 private:
  struct Solution {
    std::vector<MaxWindow> windows;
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

  MaxWindow& window_at(Index image, Index row, Index column) const {
    return solution_.windows[first_.window_number(image, row, column)];
  }

  void solve_once(const TensorView* output) const {
    std::call_once(solved_, [&] {
      constexpr Index kElementsPerPiece = 1 << 14;
      const Index images = first_.images;
      solution_.windows.resize(
          static_cast<std::size_t>(images * first_.windows.out_h * first_.windows.out_w));
      solution_.elements.resize(static_cast<std::size_t>(images * first_.image_size));
      solution_.followed.resize(solution_.elements.size());
      parallel_for(images, ceil_div(kElementsPerPiece, first_.image_size), [&](Index first, Index count) {
        for (Index image = first; image < first + count; ++image) solve(image, output);
      });
    });
  }

  TiedSets find_maxima(Index image) const {
    TiedSets sets(first_.image_size);
    Rectangle{{0, first_.windows.out_h}, {0, first_.windows.out_w}}.for_each([&](Index row, Index column) {
      window_at(image, row, column) =
          first_.find(image, row, column, [&](Index place, Index first) { sets.join(place, first); });
    });
    return sets;
  }

  // Sets the element for the first maximum, and if it has a tie, returns the right value nearest to `got`.
  std::optional<Contender> solve_element(Index image, Index place, double got) const {
    const Image gradient(first_.gradient, image);
    const double value = first_.compared(Image(first_.x, image)(place / first_.width, place % first_.width));
    Sum<Real> possible(first_.floor);
    Real lowest = 0;
    Real highest = 0;
    bool tied = false;
    unsigned flags = 0;
    solution_.elements[image * first_.image_size + place] =
        first_.expect(image, place, solution_.windows.data(), flags);
    first_.windows.outputs_of(place / first_.width, place % first_.width)
        .for_each([&](Index row, Index column) {
          const MaxWindow& window = window_at(image, row, column);
          const double term = gradient(row, column);
          if (value != window.maximum) return;
          tied = tied || window.tied;
          if (window.tied && !std::isfinite(term)) return;
          possible.add(std::isfinite(term) ? std::fabs(term) : term);
          lowest += window.tied ? std::min(term, 0.0) : term;
          highest += window.tied ? std::max(term, 0.0) : term;
        });
    if (!tied) return std::nullopt;
    Expected<Real> other = possible.expect(first_.budget);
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
      return output != nullptr ? Image(*output, image)(place / first_.width, place % first_.width) : 0;
    };
    Expected<Real>* elements = &solution_.elements[image * first_.image_size];
    std::vector<Contender> contenders;
    for (Index place = 0; place < first_.image_size; ++place) {
      if (const auto contender = solve_element(image, place, got_at(place))) contenders.push_back(*contender);
    }
    if (output == nullptr || contenders.empty()) return;

    std::vector<Balance> balances(static_cast<std::size_t>(first_.image_size));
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
      solution_.followed[image * first_.image_size + place] = 1;
    }
  }

  Contract contract_;
  FirstMaximum<Real> first_;
  mutable std::once_flag solved_;
  mutable Solution solution_;
};

}  // namespace

Reference max_gradient_reference(const Case& test_case, const Tensors& inputs, const Contract& contract) {
  return make_reference<MaxGradientReference>(inputs, contract, test_case);
}

}  // namespace ulpfuzz::pool2d
