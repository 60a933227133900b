#include <gtest/gtest.h>

#include "core/dtype.hpp"
#include "core/error.hpp"
#include "core/random.hpp"

namespace ulpfuzz {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Written from the formats' definitions, sharing nothing with the code under test.
struct Definition {
  DType dtype;
  int exponent_bits;
  int fraction_bits;
  double largest;

  std::uint64_t count() const { return 2ULL << (exponent_bits + fraction_bits); }

  // As if every exponent were an ordinary one.
  double unbounded(std::uint64_t magnitude) const {
    const int field = static_cast<int>(magnitude >> fraction_bits);
    const double fraction =
        std::ldexp(static_cast<double>(magnitude % (1ULL << fraction_bits)), -fraction_bits);
    const int bias = (1 << (exponent_bits - 1)) - 1;
    return field == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, field - bias);
  }

  double value(std::uint64_t bits) const {
    const std::uint64_t magnitude = bits % (count() / 2);
    double result = unbounded(magnitude);
    if (result > largest)
      result = dtype != DType::e4m3 && magnitude % (1ULL << fraction_bits) == 0 ? kInfinity : NAN;
    return bits < count() / 2 ? result : -result;
  }
};

class EveryValue : public testing::TestWithParam<Definition> {};

TEST_P(EveryValue, DecodesToItsDefinitionAndEncodesBack) {
  const Definition& format = GetParam();
  EXPECT_EQ(max_finite(format.dtype), format.largest);
  for (std::uint64_t bits = 0; bits < format.count(); ++bits) {
    const double value = decode(format.dtype, bits);
    if (std::isnan(format.value(bits))) {
      ASSERT_TRUE(std::isnan(value) && std::isnan(round_to(format.dtype, value))) << bits;
      continue;
    }
    ASSERT_EQ(std::bit_cast<std::uint64_t>(value), std::bit_cast<std::uint64_t>(format.value(bits))) << bits;
    ASSERT_EQ(encode(format.dtype, value), bits);
  }
}

TEST_P(EveryValue, RoundsToTheNearerNeighbourAndTiesToEven) {
  const Definition& format = GetParam();
  for (std::uint64_t bits = 0; format.unbounded(bits) <= format.largest; ++bits) {
    const double low = format.unbounded(bits);
    const double high = format.unbounded(bits + 1);
    const double middle = (low + high) / 2;
    ASSERT_EQ(encode(format.dtype, std::nextafter(middle, 0)), bits);
    ASSERT_EQ(encode(format.dtype, middle), bits + bits % 2);
    ASSERT_EQ(encode(format.dtype, -std::nextafter(middle, kInfinity)), format.count() / 2 + bits + 1);
    ASSERT_EQ(encode(format.dtype, std::nextafter(high, 0), Rounding::toward_zero), bits);
    ASSERT_EQ(ulp_at(format_of(format.dtype), low), high - low);
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, EveryValue,
                         testing::Values(Definition{DType::f16, 5, 10, 65504},
                                         Definition{DType::bf16, 8, 7, 0x1.fep127},
                                         Definition{DType::e4m3, 4, 3, 448},
                                         Definition{DType::e5m2, 5, 2, 57344},
                                         Definition{DType::tf32, 8, 10, 0x1.ffcp127}),
                         [](const auto& test) { return std::string(name_of(test.param.dtype)); });

TEST(Format, F32AndF64AgreeWithTheHardware) {
  Random random(1);
  for (int i = 0; i < 200'000; ++i) {
    const double value = std::ldexp(random.fraction() - 0.5, random.small_between(-160, 128));
    ASSERT_EQ(encode(DType::f32, value), std::bit_cast<std::uint32_t>(static_cast<float>(value)));
    const std::uint64_t bits = random.bits() >> random.between(0, 20);
    if (!std::isnan(std::bit_cast<double>(bits))) {
      ASSERT_EQ(encode(DType::f64, std::bit_cast<double>(bits)), bits);
    }
  }
}

TEST(Format, OverflowFollowsTheFormat) {
  EXPECT_EQ(round_to(DType::f16, 1e6), kInfinity);
  EXPECT_EQ(round_to(DType::f16, 1e6, Rounding::toward_zero), 65504);
  EXPECT_TRUE(std::isnan(round_to(DType::e4m3, 1e6)));
}

TEST(Format, UlpOfALongDoubleJustBelowAPowerOfTwoIsTheSmallerOne) {
  EXPECT_EQ(ulp_at(format_of(DType::f64), 1 - 0x1p-60L), 0x1p-53L);
  EXPECT_EQ(ulp_at(format_of(DType::f64), 0x1p-1080L), 0x1p-1074L);
  EXPECT_EQ(ulp_at(format_of(DType::f64), 0x1p2000L), 0x1p971L);
}

TEST(DTypeName, TakesTheUsualSpellingsInAnyCase) {
  for (const char* text : {"f16", "fp16", "FP16", "float16", "Half", " HALF "})
    EXPECT_EQ(parse_dtype(text), DType::f16);
  EXPECT_EQ(parse_dtype("BFloat16"), DType::bf16);
  EXPECT_EQ(parse_dtype("float8_e4m3fn"), DType::e4m3);
  for (const char* text : {"tf32", "fp8", "f17", ""}) EXPECT_THROW(parse_dtype(text), InputError);
}

}  // namespace
}  // namespace ulpfuzz
