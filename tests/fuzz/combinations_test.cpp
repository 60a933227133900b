// Counting the pairs and triples of features that cases had, and steering to the others.
#include "findings/summary/combinations.hpp"

#include <gtest/gtest.h>

#include <set>

#include "fuzz/search/generator.hpp"
#include "fuzz/search/steering.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz::test {
namespace {

// The same counts, by listing every combination.
std::pair<Coverage::Share, Coverage::Share> listed_shares(const std::vector<std::string>& cases) {
  const auto distinct = [&](const std::vector<std::size_t>& factors) {
    std::set<std::string> seen;
    for (const std::string& letters : cases) {
      std::string chosen;
      for (const std::size_t factor : factors) chosen += letters[factor];
      seen.insert(chosen);
    }
    return std::ssize(seen);
  };
  const auto add = [&](Coverage::Share& share, const std::vector<std::size_t>& factors) {
    if (std::ranges::any_of(factors, [&](std::size_t factor) { return distinct({factor}) == 1; })) return;
    Index ways = 1;
    for (const std::size_t factor : factors) ways *= distinct({factor});
    share = {share.met + distinct(factors), share.of + ways};
  };
  Coverage::Share pairs;
  Coverage::Share triples;
  for (std::size_t third = 0; third < cases.front().size(); ++third) {
    for (std::size_t second = 0; second < third; ++second) {
      add(pairs, {second, third});
      for (std::size_t first = 0; first < second; ++first) add(triples, {first, second, third});
    }
  }
  return {pairs, triples};
}

TEST(Combinations, TheCountsAreThoseOfAFullList) {
  Random random(1);
  Combinations combinations;
  std::vector<std::string> cases;
  for (int number = 0; number < 60; ++number) {
    std::string& letters = cases.emplace_back();
    for (const Index features : {3, 1, 5, 2, 1, 1, 4, 1})
      letters += static_cast<char>('0' + random.between(1, features));
    combinations.add(letters);
    EXPECT_FALSE(combinations.add(letters));
    EXPECT_EQ(std::pair(combinations.pairs(), combinations.triples()), listed_shares(cases));
  }
  EXPECT_LT(combinations.triples().met, combinations.triples().of);
}

Coverage::Share triples_after(const Harness& harness, int cases, double steered_share, std::uint64_t seed) {
  Random random(seed);
  Steering steering(harness);
  Combinations combinations;
  for (int number = 0; number < cases; ++number) {
    const Case test_case =
        random.chance(steered_share)
            ? draw_case_with(harness, steering.choose(SizeClass::small, random), SizeClass::small, random)
            : draw_case(harness, SizeClass::small, random);
    harness.validate(test_case);
    steering.note_judged(test_case, SizeClass::small);
    combinations.add(feature_letters(harness, test_case));
  }
  return combinations.triples();
}

TEST(Combinations, SteeringLeavesFewerTriplesUnmet) {
  for (const char* op : {"matmul", "layer_norm"}) {
    // An output in place can never meet a broadcast input, and every triple here should be possible.
    Target target = cpu_harness_of(op).target();
    target.limits.in_place.clear();
    const Harness harness(target);
    for (const std::uint64_t seed : {1, 2, 3}) {
      const auto unmet = [&](double steered_share) {
        const Coverage::Share triples = triples_after(harness, 20'000, steered_share, seed);
        return 1 - static_cast<double>(triples.met) / static_cast<double>(triples.of);
      };
      EXPECT_LT(unmet(0.4), unmet(0) / 4) << op << ", seed " << seed;
    }
  }
}

}  // namespace
}  // namespace ulpfuzz::test
