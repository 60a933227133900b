#include "reference/op/tiling.hpp"

#include <utility>

namespace ulpfuzz {
namespace {

// A dim is halved only if that shrinks the tile below this share. Otherwise the tiles would mostly repeat the
// work on the operands that do not have that dim.
constexpr double kLargestRestOfACut = 0.85;

// How many places along a dim share one place on an operand's axis, as query heads share a head of the keys.
Index sharing(const Op& op, const Case& whole, int operand, int axis) {
  const Index own = op.axis_extent(whole, operand, axis);
  const Index of_dim = op.extent(whole, op.schema().operands[operand].axes[axis]);
  return own > 0 && own < of_dim ? of_dim / own : 1;
}

// The places along a dim that a cut must keep together.
Index unit_along(const Op& op, const Case& whole, std::size_t dim) {
  Index unit = 1;
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    if (const std::optional<int> axis = op.axis_along(operand, dim))
      unit = std::max(unit, sharing(op, whole, operand, *axis));
  }
  return unit;
}

}  // namespace

void Tile::narrow(std::size_t dim, Index first, Index count) {
  if (!part_) part_ = whole_;
  firsts_.resize(whole_.dims.size());
  firsts_[dim] = first;
  part_->dims[dim].value = count;
}

std::vector<Tile> Tile::split(double tile_bytes) const {
  if (std::isinf(tile_bytes)) return {*this};
  const Tiling tiling(op_, test_case(), static_cast<Index>(tile_bytes));
  std::vector<Tile> parts(static_cast<std::size_t>(tiling.count()), *this);
  for (Index number = 0; number < tiling.count(); ++number) {
    const Tile part = tiling.tile(number);
    for (std::size_t dim = 0; dim < part.firsts_.size(); ++dim)
      parts[number].narrow(dim, first_along(dim) + part.firsts_[dim], part.test_case().dims[dim].value);
  }
  return parts;
}

Tile Tile::around(int operand, const Axes& at, Index times) const {
  Tile least = *this;
  for (std::size_t dim = 0; dim < whole_.dims.size(); ++dim) {
    const std::optional<int> axis = op_.axis_along(operand, dim);
    if (!axis || !op_.splits_along(whole_, dim)) continue;
    const Index unit = unit_along(op_, whole_, dim);
    const Index place = at[*axis] * sharing(op_, whole_, operand, *axis);
    const Index units = std::max<Index>(test_case().dims[dim].value / unit, 1);
    const Index kept = std::min(times, units);
    least.narrow(dim, first_along(dim) + std::min(place / unit, units - kept) * unit, kept * unit);
    times /= kept;
  }
  return least;
}

Axes Tile::whole_shape(int operand, const TensorView& part) const {
  return part_ ? op_.geometry(whole_, operand).shape : part.shape();
}

Axes Tile::origin(int operand) const {
  Axes origin = Axes::zeros(static_cast<int>(op_.schema().operands[operand].axes.size()));
  for (std::size_t dim = 0; dim < firsts_.size(); ++dim) {
    if (const std::optional<int> axis = op_.axis_along(operand, dim))
      origin[*axis] = firsts_[dim] / sharing(op_, whole_, operand, *axis);
  }
  return origin;
}

Tensors Tile::cut(Tensors whole) const {
  for (std::size_t dim = 0; dim < firsts_.size(); ++dim) {
    const Index count = test_case().dims[dim].value;
    for (int operand = 0; operand < op_.operand_count() && count < whole_.dims[dim].value; ++operand) {
      const std::optional<int> axis = op_.axis_along(operand, dim);
      if (!axis || !whole[operand].present()) continue;
      const Index shared = sharing(op_, whole_, operand, *axis);
      whole[operand] = whole[operand].slice(*axis, firsts_[dim] / shared, count / shared);
    }
  }
  return whole;
}

double Tile::bytes() const {
  double total = 0;
  for (int operand = 0; operand < op_.operand_count(); ++operand) {
    const Access access = op_.access(test_case(), operand);
    if (access == Access::absent) continue;
    const Index stored = element_count(op_.geometry(test_case(), operand).stored().shape);
    total += static_cast<double>(stored * size_of(whole_.operands[operand].dtype)) *
             (access == Access::in_place ? 2 : 1);
  }
  return total;
}

Tiling::Tiling(const Op& op, const Case& test_case, Index tile_bytes)
    : op_(op), case_(test_case), tile_bytes_(static_cast<double>(tile_bytes)) {
  const auto is_empty = [](const auto& dim) { return dim.value == 0; };
  if (std::ranges::any_of(test_case.dims, is_empty)) return;
  for (const auto& dim : test_case.dims) steps_.push_back(dim.value);
  const auto half_step = [&](std::size_t dim) {
    const Index unit = unit_along(op, test_case, dim);
    return ceil_div(steps_[dim], 2 * unit) * unit;
  };
  for (double bytes = tile(0).bytes(); bytes > tile_bytes_;) {
    std::optional<std::size_t> best;
    double least = bytes * kLargestRestOfACut;
    for (std::size_t dim = 0; dim < steps_.size(); ++dim) {
      if (!op.splits_along(test_case, dim)) continue;
      const Index step = std::exchange(steps_[dim], half_step(dim));
      // Of dims that do about as well, the first is cut, so that rows stay whole.
      if (const double halved = tile(0).bytes(); halved < least) {
        best = dim;
        bytes = halved;
        least = halved * kLargestRestOfACut;
      }
      steps_[dim] = step;
    }
    if (!best) break;
    steps_[*best] = half_step(*best);
  }
}

Index Tiling::count() const {
  Index count = 1;
  for (std::size_t dim = 0; dim < steps_.size(); ++dim) count *= parts(dim);
  return count;
}

Tile Tiling::tile(Index number) const {
  Tile tile(op_, case_);
  for (std::size_t dim = steps_.size(); dim-- > 0; number /= parts(dim)) {
    const Index first = number % parts(dim) * steps_[dim];
    if (parts(dim) > 1) tile.narrow(dim, first, std::min(steps_[dim], case_.dims[dim].value - first));
  }
  return tile;
}

}  // namespace ulpfuzz
