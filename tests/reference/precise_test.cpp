#include "reference/op/precise.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace ulpfuzz {
namespace {

// The digits are mpmath's, at 400 places.
TEST(Precise, MatchesKnownDigits) {
  EXPECT_EQ(exp(Precise(1)).text(30), "2.71828182845904523536028747135");
  EXPECT_EQ(log(Precise(0.1)).text(30), "-2.30258509299404562850684022343");
  EXPECT_EQ(sqrt(Precise(2)).text(30), "1.41421356237309504880168872421");
  EXPECT_EQ(sin(Precise(1e22)).text(30), "-0.852200849767188801772705893753");
  EXPECT_EQ(cos(Precise(1.7976931348623157e308)).text(30), "-0.999987689426559937464870066307");
  EXPECT_EQ(sin(Precise(-3.141592653589793)).text(30), "-1.22464679914735317722606593227e-16");
  EXPECT_EQ(tanh(Precise(0.5)).text(30), "0.462117157260009758502318483644");
  EXPECT_EQ(erf(Precise(0.5)).text(30), "0.520499877813046537682746653892");
  EXPECT_EQ(erfc(Precise(20)).text(30), "5.39586561160790092893499916791e-176");
}

TEST(Precise, PowFollowsTheSignRules) {
  EXPECT_NEAR(static_cast<double>(pow(Precise(-2), Precise(3)).rounded()), -8, 1e-15);
  EXPECT_NEAR(static_cast<double>(pow(Precise(-2), Precise(-2)).rounded()), 0.25, 1e-15);
  EXPECT_EQ(pow(Precise(-1), Precise(1e300)).rounded(), 1);
  EXPECT_TRUE(std::isnan(pow(Precise(-2), Precise(0.5)).rounded()));
}

TEST(Precise, SumKeepsWhatADoubleLoses) {
  EXPECT_EQ(
      precise_sum(10'001, [](Index i) { return i == 0        ? 0x1p100
                                               : i == 10'000 ? -0x1p100
                                                             : 1.0; }).rounded(),
      9999);
}

}  // namespace
}  // namespace ulpfuzz
