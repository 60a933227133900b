#include "bench/sweep/sweep.hpp"

#include <gtest/gtest.h>

#include <map>
#include <nlohmann/json.hpp>

#include "tests/bench/own_target.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::bench {
namespace {

using test::OwnTarget;

// The figures of a sweep, worked out in long double with none of its code.
struct ByHand {
  int precision;
  int min_exponent;
  long double max_ulp = 0;
  long double total_ulp = 0;
  Index compared = 0;
  Index misrounded = 0;
  double worst = 0;
  std::map<std::pair<bool, int>, long double> max_by_exponent;

  void add(double x, double got, long double truth) {
    if (!std::isfinite(got) || !std::isfinite(static_cast<double>(truth))) return;
    const int exponent = truth == 0 ? min_exponent : std::max(std::ilogb(truth), min_exponent);
    const long double ulp = std::ldexp(std::fabs(got - truth), precision - 1 - exponent);
    if (ulp > max_ulp) worst = x;
    max_ulp = std::max(max_ulp, ulp);
    total_ulp += ulp;
    ++compared;
    misrounded += ulp > 0.5 ? 1 : 0;
    long double& largest = max_by_exponent[{std::signbit(x), std::max(std::ilogb(x), min_exponent - 1)}];
    largest = std::max(largest, ulp);
  }

  void expect_in(const Sweep& sweep) {
    constexpr double kFastError = 1e-7;
    EXPECT_EQ(sweep.status, RowStatus::ok) << sweep.reason;
    EXPECT_NEAR(sweep.max_ulp, static_cast<double>(max_ulp), 1e-11);
    EXPECT_EQ(sweep.worst.value().input, worst);
    EXPECT_EQ(sweep.misrounded, misrounded);
    EXPECT_NEAR(sweep.mean_ulp, static_cast<double>(total_ulp / compared), kFastError);
    for (const Binade& binade : sweep.by_exponent) {
      const auto largest = static_cast<double>(max_by_exponent[{binade.negative, binade.exponent}]);
      EXPECT_NEAR(binade.max_ulp, largest, kFastError) << binade.exponent;
    }
  }
};

TEST(Sweep, EverySixteenBitInputAgreesWithACountByHand) {
  const auto roughly_exp = [](double x) { return std::exp(x) * (1 + 0x1p-23); };
  const OwnTarget target("exp", {"f16", "bf16"}, OwnTarget::mapping(roughly_exp));
  for (auto [dtype, by_hand] : {std::pair{DType::f16, ByHand{11, -14}}, {DType::bf16, ByHand{8, -126}}}) {
    for (std::uint64_t bits = 0; bits < 65536; ++bits) {
      const double x = decode(dtype, bits);
      by_hand.add(x, round_to(dtype, roughly_exp(x)), std::exp(static_cast<long double>(x)));
    }
    const Sweep sweep = run_sweep(target.harness(), {dtype}, {});
    by_hand.expect_in(sweep);
    EXPECT_EQ(sweep.inputs, 65536);
    EXPECT_EQ(std::ssize(sweep.by_exponent), dtype == DType::f16 ? 2 * 31 : 2 * 255);
    EXPECT_TRUE(sweep.by_exponent.front().negative);
    EXPECT_EQ(sweep.by_exponent.front().exponent, format_of(dtype).max_exponent());
  }
}

TEST(Sweep, ARangeOfLibmAgreesWithACountByHandOnAnyNumberOfLanes) {
  constexpr float kLow = 0.24F;
  constexpr float kHigh = 0.251F;
  ByHand by_hand{24, -126};
  Index inputs = 0;
  for (auto bits = std::bit_cast<std::uint32_t>(kLow); std::bit_cast<float>(bits) <= kHigh;
       ++bits, ++inputs) {
    const auto x = std::bit_cast<float>(bits);
    by_hand.add(x, std::tanh(x), std::tanh(static_cast<long double>(x)));
  }
  const SweepJob job{DType::f32, InputRange{kLow, kHigh}};
  const Sweep sweep = run_sweep(harness_for("libm.tanh"), job, {});
  by_hand.expect_in(sweep);
  EXPECT_EQ(sweep.inputs, inputs);

  Sweep on_three = run_sweep(harness_for("libm.tanh"), job, {.count = 3});
  on_three.seconds = sweep.seconds;
  EXPECT_EQ(on_three, sweep);
}

TEST(Sweep, TheWorstInputHasMoreDigitsThanTheFastReference) {
  const Sweep sweep = run_sweep(harness_for("libm.exp"), {DType::f32, InputRange{1, 1}}, {});
  EXPECT_EQ(sweep.inputs, 1);
  EXPECT_EQ(sweep.worst.value().true_value, "2.7182818284590452354");
  EXPECT_NEAR(sweep.max_ulp, 0.34623308726685260, 1e-15);
}

TEST(Sweep, OneBadInputIsFoundAndChangesTheHash) {
  const auto sweep_with = [](double at_three) {
    const OwnTarget target("sqrt", {"f16"},
                           OwnTarget::mapping([=](double x) { return x == 3 ? at_three : std::sqrt(x); }));
    return run_sweep(target.harness(), {DType::f16}, {});
  };
  const Sweep sound = sweep_with(std::sqrt(3));
  EXPECT_EQ(sound.status, RowStatus::ok);
  EXPECT_EQ(sound.misrounded, 0);
  for (const double result : {1.75, std::nan("")}) {
    const Sweep faulty = sweep_with(result);
    EXPECT_EQ(faulty.status, RowStatus::wrong);
    EXPECT_EQ(faulty.over_budget, 1);
    EXPECT_EQ(faulty.worst.value().input, 3);
    EXPECT_EQ(faulty.first_bad, faulty.worst);
    EXPECT_NE(faulty.output_hash, sound.output_hash);
    EXPECT_EQ(std::isinf(faulty.max_ulp), std::isnan(result));

    const test::Scratch scratch;
    const SweepResults results{.sweeps = {faulty}};
    write_sweep_results(scratch.path() / "sweep.json", results);
    EXPECT_EQ(sweep_results_from_json(read_json_file(scratch.path() / "sweep.json")), results);
  }
}

TEST(Sweep, ARangeHoldsEachOfItsPatternsOnce) {
  const auto count = [](DType dtype, std::optional<InputRange> range) {
    Index total = 0;
    Index next = 0;
    for (const PatternRun& run : pattern_runs({dtype, range}, Index{1} << 18)) {
      EXPECT_GE(run.first, next);
      next = run.first + run.count;
      total += run.count;
    }
    return total;
  };
  EXPECT_EQ(count(DType::f32, std::nullopt), Index{1} << 32);
  EXPECT_EQ(count(DType::f32, parse_input_range("1:2")), (1 << 23) + 1);
  EXPECT_EQ(count(DType::f32, parse_input_range("-2:-1")), (1 << 23) + 1);
  EXPECT_EQ(count(DType::f16, parse_input_range("-inf:inf")), 65536 - 2 * 1023);
  EXPECT_EQ(count(DType::f16, parse_input_range("-0x1p-24:0")), 3);
  EXPECT_EQ(count(DType::f16, parse_input_range("0:0")), 1);
  EXPECT_EQ(count(DType::f16, parse_input_range(":-65504")), 2);
  for (const char* bad : {"1", "2:1", "nan:1", "", "1:2:3"})
    EXPECT_THROW(parse_input_range(bad), InputError) << bad;
}

TEST(Sweep, OnlyFunctionsOfOneNumberAreUnary) {
  for (const char* op : {"exp", "gelu", "relu"}) EXPECT_TRUE(is_unary(find_op(op))) << op;
  for (const char* op : {"pow", "softmax", "cumsum", "max", "max_pool2d", "tanh_backward"})
    EXPECT_FALSE(is_unary(find_op(op))) << op;
}

}  // namespace
}  // namespace ulpfuzz::bench
