#include "reference/bounds/dot_products.hpp"

#include <gtest/gtest.h>

#include "core/random.hpp"
#include "reference/bounds/block_product.hpp"
#include "reference/bounds/dot_budget.hpp"

namespace ulpfuzz {
namespace {

TEST(DotProducts, EveryWidthOfVectorGivesTheSameSumsOfFloats) {
  constexpr Index kTerms = 37;
  constexpr Index kOthers = 5 * kGroup;
  Random random(1);
  std::vector<double> numbers(kTerms * kOthers);
  for (double& number : numbers) number = static_cast<float>(random.fraction() - 0.5);
  const auto term = [&](Index i, Index k) {
    return numbers[(i - i % kGroup) * kTerms + k * kGroup + i % kGroup];
  };
  for (const Vectors vectors : {Vectors::baseline, Vectors::avx2, Vectors::avx512}) {
    for (Index count = 1; count <= 2 * kGroup && vectors <= widest_vectors(); ++count) {
      std::vector<double> totals(2 * kGroup * kOthers, 1);
      add_products({numbers.data(), count}, {numbers.data(), kOthers}, kTerms, totals.data(), kOthers,
                   vectors);
      for (Index at = 0; at < std::ssize(totals); ++at) {
        double sum = 0;
        for (Index k = 0; k < kTerms && at < count * kOthers; ++k)
          sum += term(at / kOthers, k) * term(at % kOthers, k);
        ASSERT_EQ(totals[at], 1 + sum);
      }
    }
  }
}

TEST(DotProducts, RangesAreThoseOfTheNumbersOneByOne) {
  constexpr Index kVectors = 300;
  constexpr Index kTerms = 3;
  Random random(2);
  std::vector<double> numbers(kVectors * kTerms);
  for (double& number : numbers) {
    const std::uint64_t bits = random.bits() >> random.pick({0, 0, 12, 50}) & ~0ULL << random.between(0, 52);
    number = random.chance(0.2) ? random.pick({0.0, HUGE_VAL, std::nan("")}) : std::bit_cast<double>(bits);
  }
  const VectorSet vectors{DType::f64, reinterpret_cast<const std::byte*>(numbers.data()), kVectors, kTerms,
                          1};
  const std::vector<ValueRange> ranges = dot_products<long double>(vectors, vectors, kTerms, {}, {}).left;
  for (Index i = 0; i < kVectors; ++i) {
    ValueRange range;
    for (const double number : std::span(numbers).subspan(i * kTerms, kTerms)) {
      if (std::isfinite(number) && number != 0) range.include(std::fabs(number));
    }
    ASSERT_EQ(std::tie(ranges[i].smallest, ranges[i].largest, ranges[i].lowest_bit, ranges[i].widest),
              std::tie(range.smallest, range.largest, range.lowest_bit, range.widest));
  }
}

// Of one kind, with a stray now and then.
std::vector<float> draw_floats(Index count, Random& random) {
  const int bits = random.pick({1, 3, 11, 24});
  const int scale = random.pick({0, 0, 0, 8, 62, -70});
  std::vector<float> numbers(count);
  for (float& number : numbers) {
    number = std::ldexp(static_cast<float>(random.between(-(1 << bits), 1 << bits)), scale - bits);
    if (random.chance(0.001)) number = random.pick({HUGE_VALF, std::nanf(""), 3e38F, 1e-40F});
  }
  return numbers;
}

Contract draw_contract(Random& random) {
  Contract contract;
  if (random.chance(0.2)) contract.input_format = DType::tf32;
  if (random.chance(0.2)) contract.partial_format = DType::f16;
  contract.flush_to_zero = random.chance(0.2);
  if (random.chance(0.3)) std::tie(contract.block_terms, contract.block_fraction_bits) = std::pair(16, 25);
  return contract;
}

template <class Real>
void expect_many_at_once_to_be_one_at_a_time() {
  Random random(3);
  std::array<Index, 2> with_flags{};
  for (int done = 0; done < 300; ++done) {
    const Index terms = random.between(1, 4);
    const std::array counts{random.log_between(1, 100), random.log_between(1, 100)};
    const std::array numbers{draw_floats(counts[0] * terms, random), draw_floats(counts[1] * terms, random)};
    const auto side = [&](int i) {
      return VectorSet{DType::f32, reinterpret_cast<const std::byte*>(numbers.at(i).data()), counts.at(i),
                       terms, 1};
    };
    const Contract contract = draw_contract(random);
    const double beta = random.pick({0, 0, 1});
    const DotBudget<Real> budget(contract, terms, random.pick({1.0, 1.0, 0.0, 0.1, 1e39}), beta);
    const std::vector<float> c = draw_floats(beta != 0 ? counts[0] * counts[1] : 0, random);
    const MagnitudeFloor floor = budget.floor_for(DType::f32);
    DotProducts<Real> dots = dot_products<Real>(side(0), side(1), terms, floor, floor);
    ExpectedBuffer<Real> buffer;
    const ExpectedColumns<Real> all = buffer.room_for(counts[0] * counts[1]);
    budget.expect_all(dots, std::vector<double>(c.begin(), c.end()), all);
    const auto facts = [](const Expected<Real>& each) {
      std::array figures{each.value, each.ref_error, each.budget, each.spike};
      std::ranges::replace_if(figures, [](Real number) { return std::isnan(number); }, Real{-0.125});
      return std::tuple(figures, std::isnan(each.value), each.flags);
    };
    for (Index at = 0; at < counts[0] * counts[1]; ++at) {
      const auto [i, j] = std::div(at, counts[1]);
      ASSERT_EQ(facts(all[at]),
                facts(budget.expect(dots.at(i, j), dots.left[i], dots.right[j], c.empty() ? 0 : c[at])));
      ++with_flags.at(all[at].flags != 0 ? 1 : 0);
    }
  }
  EXPECT_GT(std::ranges::min(with_flags), 10'000);
}

TEST(DotBudget, ManyAtOnceAreThoseOfOneAtATime) {
  expect_many_at_once_to_be_one_at_a_time<double>();
  expect_many_at_once_to_be_one_at_a_time<long double>();
}

}  // namespace
}  // namespace ulpfuzz
