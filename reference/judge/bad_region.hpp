// Counts the bad elements of one tensor, and says in words where they are.
#pragma once

#include <vector>

#include "reference/judge/violation.hpp"
#include "reference/op/op.hpp"

namespace ulpfuzz {

// Positions in rising order, kept as stretches, since a fault often spoils millions in a row.
class Positions {
 public:
  struct Stretch {
    Index first;
    Index count;
  };

  void add(Index position) {
    if (stretches_.empty() || stretches_.back().first + stretches_.back().count != position)
      stretches_.push_back({position, 0});
    ++stretches_.back().count;
  }

  const std::vector<Stretch>& stretches() const { return stretches_; }

 private:
  std::vector<Stretch> stretches_;
};

class BadRegion {
 public:
  explicit BadRegion(const Axes& shape) : shape_(shape) {}

  // The positions are those in a part of the tensor, which has this shape and begins at `origin`.
  void add(const Positions& positions, const Axes& shape, const Axes& origin);

  Index count() const { return count_; }

  // Sets the operand, the counts and `where`, such as "all rows from 4,097 on".
  void describe(const Op& op, int operand, Violation& violation) const;

 private:
  Axes shape_;
  Index count_ = 0;
  std::vector<std::vector<bool>> touched_;  // per axis, the coordinates that have a bad element
};

}  // namespace ulpfuzz
