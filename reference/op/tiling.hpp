// Cuts a case into smaller ones of the same op, which together have each of its output elements once.
#pragma once

#include <functional>

#include "reference/op/op.hpp"

namespace ulpfuzz {

// It refers to the op and the case, which must outlive it.
class Tile {
 public:
  Tile(const Op& op, const Case& whole) : op_(op), whole_(whole) {}

  // Keeps `count` places along a dim, from `first` on.
  void narrow(std::size_t dim, Index first, Index count);

  // Cuts it into tiles of up to these bytes, as far as the op's dims allow.
  std::vector<Tile> split(double tile_bytes) const;

  // Only its dims differ from the whole case's, so its values must be made with `origin`.
  const Case& test_case() const { return part_ ? *part_ : whole_; }

  // The least part of it that has an element, whose coordinates in this tile are given. With `times`, a part
  // that is up to so many times as large.
  Tile around(int operand, const Axes& at, Index times = 1) const;

  // Where an operand's first element lies in the whole.
  Axes origin(int operand) const;

  // The shape of the whole operand, given this tile's part of it.
  Axes whole_shape(int operand, const TensorView& part) const;

  // Its parts of the whole case's tensors.
  Tensors cut(Tensors whole) const;

  // The operands' size when stored densely. One that is updated in place counts twice, for before and after.
  double bytes() const;

 private:
  Index first_along(std::size_t dim) const { return firsts_.empty() ? 0 : firsts_[dim]; }

  const Op& op_;
  const Case& whole_;
  std::optional<Case> part_;
  std::vector<Index> firsts_;  // by dim; empty while it is the whole
};

// Gives a tile's tensors, which hold until it is called again.
using TileReader = std::function<Tensors(const Tile&)>;

inline TileReader reader_of(const Tensors& whole) {
  return [&whole](const Tile& tile) { return tile.cut(whole); };
}

class Tiling {
 public:
  // One tile.
  Tiling(const Op& op, const Case& test_case) : op_(op), case_(test_case) {}

  // Tiles of up to these bytes, as far as the op's dims can be cut.
  Tiling(const Op& op, const Case& test_case, Index tile_bytes);

  const Op& op() const { return op_; }
  const Case& test_case() const { return case_; }
  Index count() const;
  double tile_bytes() const { return tile_bytes_; }

  // The first is the largest.
  Tile tile(Index number) const;

 private:
  Index parts(std::size_t dim) const { return ceil_div(case_.dims[dim].value, steps_[dim]); }

  const Op& op_;
  const Case& case_;
  double tile_bytes_ = HUGE_VAL;
  std::vector<Index> steps_;  // by dim; empty for one tile
};

}  // namespace ulpfuzz
