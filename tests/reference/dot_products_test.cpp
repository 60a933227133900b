#include "reference/dot_products.hpp"

#include <gtest/gtest.h>

#include "core/random.hpp"
#include "reference/block_product.hpp"

namespace ulpfuzz {
namespace {

TEST(DotProducts, EveryWidthOfVectorGivesTheSameSumsOfFloats) {
  constexpr Index kTerms = 37;
  Random random(1);
  std::vector<double> numbers(2 * kTerms * kGroup);
  for (double& number : numbers) number = static_cast<float>(random.fraction() - 0.5);
  const double* group = &numbers[kTerms * kGroup];
  for (const Vectors vectors : {Vectors::baseline, Vectors::avx2, Vectors::avx512}) {
    for (Index count = 1; count <= kGroup && vectors <= widest_vectors(); ++count) {
      ProductBlock sums{};
      multiply_groups(numbers.data(), count, group, kTerms, sums, vectors);
      for (Index at = 0; at < count * kGroup; ++at) {
        double sum = 0;
        for (Index k = 0; k < kTerms; ++k)
          sum += numbers[k * kGroup + at / kGroup] * group[k * kGroup + at % kGroup];
        ASSERT_EQ(sums.at[at / kGroup][at % kGroup], sum);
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

}  // namespace
}  // namespace ulpfuzz
