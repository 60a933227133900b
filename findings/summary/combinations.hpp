// Which pairs and triples of features a target's cases have had. Many bugs need a special size together with
// a special layout or mask, and independent draws seldom bring rare features together.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "findings/summary/coverage.hpp"

namespace ulpfuzz {

// One thing in which a target's cases differ. Each case has one feature of each factor.
struct CaseFactor {
  enum class Kind { dim, attribute, option, dtypes, layout, mask, axes };

  Kind kind;
  int number = 0;  // of the dim, attribute, option or operand
};

std::vector<CaseFactor> factors_of(const Harness& harness);

// One letter for each factor.
std::string feature_letters(const Harness& harness, const Case& test_case);

class Combinations {
 public:
  struct Feature {
    std::size_t factor;
    char letter;
  };

  // True if the case has a feature, a pair or a triple that no earlier one had.
  bool add(std::string_view letters);

  // In the order in which they were first seen.
  const std::vector<Feature>& features() const { return features_; }
  std::size_t number_of(std::size_t factor, char letter) const;

  // Whether some case had these two or three features, given by their numbers in rising order.
  bool has(std::span<const std::size_t> numbers) const;

  // These leave out the factors that have had only one feature, which would repeat the others' combinations.
  Coverage::Share pairs() const;
  Coverage::Share triples() const;

 private:
  struct Choices;
  Choices choices() const;

  std::vector<Feature> features_;
  std::vector<std::vector<std::size_t>> of_factor_;  // numbers of features
  std::vector<bool> pairs_;
  std::vector<bool> triples_;
  Index pairs_met_ = 0;
  Index triples_met_ = 0;
};

}  // namespace ulpfuzz
