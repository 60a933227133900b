// Counts the bad elements of one tensor, and says in words where they are.
#pragma once

#include <span>
#include <vector>

#include "reference/op.hpp"
#include "reference/violation.hpp"

namespace ulpfuzz {

class BadRegion {
 public:
  explicit BadRegion(const Axes& shape);

  // Positions are in rising order within one call.
  void add(std::span<const Index> positions);

  Index count() const { return count_; }

  // Sets the operand, the counts and `where`, such as "all rows from 4,097 on".
  void describe(const Op& op, int operand, Violation& violation) const;

 private:
  Axes shape_;
  Index count_ = 0;
  std::vector<std::vector<bool>> touched_;  // per axis, the coordinates that have a bad element
};

}  // namespace ulpfuzz
