// Steers a search to the pairs and triples of features that none of a target's cases has had yet.
#pragma once

#include <array>
#include <memory>

#include "findings/summary/combinations.hpp"
#include "fuzz/search/shapes.hpp"

namespace ulpfuzz {

// A feature that a case is to have, and an earlier case that had it.
struct WantedFeature {
  CaseFactor factor;
  std::shared_ptr<const Case> example;
};

class Steering {
 public:
  explicit Steering(const Harness& harness) : harness_(&harness), factors_(factors_of(harness)) {}

  void note_judged(const Case& test_case, SizeClass size);

  // Two or three features that have been seen in this size class, and never together in any. Empty if a few
  // tries find none.
  std::vector<WantedFeature> choose(SizeClass size, Random& random) const;

 private:
  const Harness* harness_;
  std::vector<CaseFactor> factors_;
  Combinations met_;
  std::array<std::vector<std::shared_ptr<const Case>>, kSizeClasses> examples_;  // the latest, by feature
};

// A fresh case with those features. Where they conflict with each other or with the class's cost, it may lack
// some.
Case draw_case_with(const Harness& harness, std::span<const WantedFeature> wanted, SizeClass size,
                    Random& random);

}  // namespace ulpfuzz
