// How near a case's outputs came to their true values.
#pragma once

#include "core/vectors.hpp"

namespace ulpfuzz {

struct Accuracy {
  Index elements = 0;
  Index undecided = 0;      // elements that a zero would have passed, or that have no defined result
  double max_ulp = 0;       // of the output's dtype
  double budget_share = 0;  // the largest error over its budget

  bool all_undecided() const { return elements > 0 && undecided == elements; }

  constexpr void merge(const Accuracy& other) {
    elements += other.elements;
    undecided += other.undecided;
    max_ulp = greater(max_ulp, other.max_ulp);
    budget_share = greater(budget_share, other.budget_share);
  }
};

}  // namespace ulpfuzz
