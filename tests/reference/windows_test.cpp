// Convolution and pooling: known answers, what is ambiguous, long sums, and the FFT and Winograd budgets.
#include <gmock/gmock.h>

#include <complex>
#include <numbers>

#include "core/error.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/values.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz {
namespace {

using test::HostRun, test::labels;
using testing::Contains, testing::ElementsAre, testing::HasSubstr, testing::IsEmpty, testing::Not;
using Labels = std::vector<std::string>;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr const char* kOutsideBudget = "wrong/defect/outside-budget";

Case case_of(const std::string& op, const std::string& fields) {
  return test::parse_case(R"({"target": "cpu.)" + op + R"(", )" + fields + "}");
}

// As if a target had given these values, in row-major order.
Labels verdict_on(const Case& test_case, const std::vector<double>& values) {
  const HostRun run(test_case);
  const TensorView& output = run.outputs.back();
  EXPECT_EQ(output.size(), std::ssize(values));
  for (Index i = 0; i < output.size(); ++i) output.set(coordinates_at(output.shape(), i), values.at(i));
  return labels(run.judged().violations);
}

TEST(Conv2d, GivesTheAnswersWorkedOutByHand) {
  const std::string shape = R"("dims": {"n": 1, "c": 2, "h": 1, "w": 4, "k": 2, "r": 1, "s": 2},
      "attributes": {"stride_w": 2, "pad_w": 1, "dilation_w": 2, "groups": 2}, "operands": )";
  const std::string x = R"("x": {"values": [1, 2, 3, 4, 5, 6, 7, 8]})";
  const std::string weight = R"("weight": {"values": [10, 1, 100, -1]})";
  const std::string grad_out = R"("grad_out": {"values": [1, 2, 3, 4]})";
  const Case forward = case_of("conv2d", shape + "{" + x + "," + weight + "}");
  EXPECT_THAT(verdict_on(forward, {2, 24, -6, 592}), IsEmpty());
  EXPECT_THAT(verdict_on(forward, {2, 24, -6, 592.0001}), ElementsAre(kOutsideBudget));
  EXPECT_THAT(verdict_on(case_of("conv2d_backward_data", shape + "{" + grad_out + "," + weight + "}"),
                         {0, 21, 0, 2, 0, 397, 0, -4}),
              IsEmpty());
  EXPECT_THAT(
      verdict_on(case_of("conv2d_backward_filter", shape + "{" + grad_out + "," + x + "}"), {4, 10, 24, 50}),
      IsEmpty());
}

TEST(Conv2d, InfTimesPaddingMayGiveNanButNothingElseMay) {
  const Case test_case =
      case_of("conv2d", R"("dims": {"n": 1, "c": 1, "h": 1, "w": 2, "k": 2, "r": 1, "s": 2},
      "attributes": {"pad_w": 1}, "operands": {"x": {"values": [1, 2]}, "weight": {"values": ["inf", 3, 1, 1]}})");
  EXPECT_THAT(verdict_on(test_case, {3, kInf, kInf, 1, 3, 2}), IsEmpty());
  EXPECT_THAT(verdict_on(test_case, {kNan, kInf, kInf, 1, 3, 2}), IsEmpty());
  EXPECT_THAT(verdict_on(test_case, {0, kInf, kInf, 1, 3, 2}), ElementsAre(kOutsideBudget));
  EXPECT_THAT(verdict_on(test_case, {3, kInf, kInf, kNan, 3, 2}), ElementsAre("nonfinite/defect/spurious"));
  EXPECT_THAT(verdict_on(test_case, {3, 6, kInf, 1, 3, 2}), ElementsAre("nonfinite/defect/swallowed"));
}

TEST(Windows, BadShapesAreRefusedByName) {
  const auto refusal = [](const std::string& op, const std::string& fields) -> std::string {
    try {
      case_of(op, fields);
      return "none";
    } catch (const InputError& error) {
      return error.what();
    }
  };
  EXPECT_THAT(refusal("conv2d", R"("attributes": {"groups": 3})"), HasSubstr("groups must divide"));
  EXPECT_THAT(refusal("conv2d", R"("attributes": {"groups": 0})"), HasSubstr("groups must be"));
  EXPECT_THAT(refusal("conv2d", R"("attributes": {"dilation_h": 8})"), HasSubstr("r is at most 2"));
  EXPECT_THAT(refusal("conv2d", R"("attributes": {"stride_w": 1e300})"), HasSubstr("stride_w must be"));
  EXPECT_THAT(refusal("conv2d", R"("dims": {"s": "2^40"})"), HasSubstr("does not fit"));
  EXPECT_THAT(refusal("max_pool2d", R"("attributes": {"pad_h": 2})"), HasSubstr("at most half of r"));
  EXPECT_THAT(refusal("avg_pool2d", R"("dims": {"r": 0})"), HasSubstr("at least 1"));
}

TEST(Conv2d, TheSearchDrawsTheUsualLayersInEverySizeClass) {
  const Harness& harness = harness_for("cpu.conv2d");
  Random random(1);
  for (int number = 0; number < kSizeClasses; ++number) {
    const auto size = static_cast<SizeClass>(number);
    std::map<std::string, int> seen;
    for (int draw = 0; draw < 150; ++draw) {
      const Case test_case = draw_case(harness, size, random);
      if (size != SizeClass::tall) {
        ASSERT_LE(harness.cost(test_case), cost_limit(size, harness));
      }
      const auto both = [&](const char* h, const char* w, double value) {
        return test_case.attribute(h) == value && test_case.attribute(w) == value;
      };
      if (test_case.dim("r") == 1 && test_case.dim("s") == 1) ++seen["1x1"];
      if (test_case.dim("r") == 3 && test_case.dim("s") == 3 && both("pad_h", "pad_w", 1)) ++seen["same"];
      if (both("stride_h", "stride_w", 2)) ++seen["strided"];
      if (test_case.dim("c") > 1 && harness.op().extent(test_case, "group_c") == 1) ++seen["depthwise"];
    }
    // With a million samples, a 3 x 3 filter is past the cost of a tall case on the CPU.
    EXPECT_GE(seen.size(), size == SizeClass::tall ? 3 : 4)
        << "size class " << number << ": " << testing::PrintToString(seen);
  }
}

TEST(Pool2d, AveragesCountThePaddingOrNot) {
  const std::string shape =
      R"("dims": {"n": 1, "c": 1, "h": 1, "w": 3, "r": 1, "s": 2}, "attributes": {"pad_w": 1, "count_include_pad": )";
  const std::string x = R"(}, "operands": {"x": {"values": [2, 4, 8]}})";
  const std::string grad_out = R"(}, "operands": {"grad_out": {"values": [2, 4]}})";
  EXPECT_THAT(verdict_on(case_of("avg_pool2d", shape + "1" + x), {1, 6}), IsEmpty());
  EXPECT_THAT(verdict_on(case_of("avg_pool2d", shape + "0" + x), {2, 6}), IsEmpty());
  EXPECT_THAT(verdict_on(case_of("avg_pool2d", shape + "0" + x), {1, 6}), ElementsAre(kOutsideBudget));
  EXPECT_THAT(verdict_on(case_of("avg_pool2d_backward", shape + "1" + grad_out), {1, 2, 2}), IsEmpty());
  EXPECT_THAT(verdict_on(case_of("avg_pool2d_backward", shape + "0" + grad_out), {2, 2, 2}), IsEmpty());
}

TEST(Pool2d, TheMaximumKeepsNanAndMinusInf) {
  const Case test_case = case_of("max_pool2d", R"("dims": {"n": 1, "c": 1, "h": 1, "w": 5, "r": 1, "s": 2},
      "attributes": {"pad_w": 1}, "operands": {"x": {"values": [-3, "nan", 5, "-inf", "-inf"]}})");
  EXPECT_THAT(verdict_on(test_case, {-3, kNan, -kInf}), IsEmpty());
  EXPECT_THAT(verdict_on(test_case, {0, kNan, -kInf}), ElementsAre(kOutsideBudget));
  EXPECT_THAT(verdict_on(test_case, {-3, 5, -kInf}), ElementsAre("nonfinite/defect/swallowed"));
  EXPECT_THAT(verdict_on(test_case, {-3, kNan, -max_finite(DType::f32)}),
              ElementsAre("nonfinite/defect/swallowed"));
}

Case overlapping_windows(const std::string& x, const std::string& grad_out) {
  return case_of("max_pool2d_backward", R"("dims": {"n": 1, "c": 1, "h": 1, "w": 5, "r": 1, "s": 2},
      "attributes": {"stride_w": 1}, "operands": {"x": {"values": )" +
                                            x + R"(}, "grad_out": {"values": )" + grad_out + "}}");
}

TEST(Pool2d, AnyTiedMaximumMayGetTheGradientButItIsNeitherLostNorDoubled) {
  const Case test_case = overlapping_windows("[7, 7, 7, 1, 9]", "[1, -2, 4, 8]");
  EXPECT_THAT(verdict_on(test_case, {1, -2, 4, 0, 8}), IsEmpty());                    // the first
  EXPECT_THAT(verdict_on(test_case, {0, 1, 2, 0, 8}), IsEmpty());                     // the last
  EXPECT_THAT(verdict_on(test_case, {0.5, -0.5, 3, 0, 8}), IsEmpty());                // shared
  EXPECT_THAT(verdict_on(test_case, {0, -2, 4, 0, 8}), ElementsAre(kOutsideBudget));  // lost
  EXPECT_THAT(verdict_on(test_case, {1, -1, 2, 0, 8}), ElementsAre(kOutsideBudget));  // given to all
  EXPECT_THAT(verdict_on(test_case, {-2, 1, 4, 0, 8}),
              ElementsAre(kOutsideBudget));  // to a tie outside its window
  EXPECT_THAT(verdict_on(test_case, {1, -2, 0, 4, 8}), ElementsAre(kOutsideBudget));  // to a smaller input
}

TEST(Pool2d, ANanGradientMustReachOneOfTheTiedMaxima) {
  const Case test_case = overlapping_windows("[7, 7, 3, 1, 9]", R"(["nan", 2, 4, 8])");
  EXPECT_THAT(verdict_on(test_case, {kNan, 2, 4, 0, 8}), IsEmpty());
  EXPECT_THAT(verdict_on(test_case, {0, kNan, 4, 0, 8}), IsEmpty());
  EXPECT_THAT(verdict_on(test_case, {0, 2, 4, 0, 8}), ElementsAre("nonfinite/defect/swallowed"));
  const Case undefined = overlapping_windows(R"(["nan", 1, 3, 1, 9])", "[1, 2, 4, 8]");
  EXPECT_THAT(verdict_on(undefined, {0, 0, 6, 0, 8}), IsEmpty());
  EXPECT_THAT(verdict_on(undefined, {0, 0, 4, 0, 8}), ElementsAre(kOutsideBudget));
}

// One output, of 2.5M terms, on values that the search draws.
void expect_long_sum_faults_show(Case test_case, double divisor) {
  constexpr Index kTerms = 2'500'000;
  constexpr Index kKept = kTerms / 64 * 64;
  Random random(1);
  bool tile_shown = false;
  bool half_shown = false;
  for (int draw = 0; draw < 12 && !(tile_shown && half_shown); ++draw) {
    draw_values(find_op(test_case.op), random, test_case);
    const HostRun run(test_case);
    std::vector<double> terms(kTerms);
    std::vector<double> factors(kTerms, 1);
    run.inputs[0].read(0, terms);
    if (run.inputs.size() == 3) run.inputs[1].read(0, factors);
    float sum = 0;
    float without_tile = 0;
    double half = 0;
    for (Index i = 0; i < kTerms; ++i) {
      if (i == kKept) without_tile = sum;
      const auto term = static_cast<float>(terms[i] * factors[i]);
      sum += term;
      half = round_to(DType::f16, half + term);
    }
    const auto verdict = [&](double result) {
      run.outputs.back().set({0, 0, 0, 0}, result / divisor);
      return labels(judge(run.op, test_case, {}, run.inputs, run.outputs, Effort::search).violations);
    };
    EXPECT_THAT(verdict(sum), Not(Contains(HasSubstr("defect"))));
    tile_shown = tile_shown || verdict(without_tile) == Labels{kOutsideBudget};
    half_shown = half_shown || verdict(half) == Labels{kOutsideBudget};
  }
  EXPECT_TRUE(tile_shown);
  EXPECT_TRUE(half_shown);
}

TEST(Conv2d, ALongFilterGradientShowsADroppedTileAndAHalfAccumulator) {
  expect_long_sum_faults_show(
      case_of("conv2d_backward_filter",
              R"("dims": {"n": 10, "c": 1, "h": 500, "w": 500, "k": 1, "r": 1, "s": 1})"),
      1);
}

TEST(Pool2d, ALongAverageShowsADroppedTileAndAHalfAccumulator) {
  expect_long_sum_faults_show(
      case_of("avg_pool2d", R"("dims": {"n": 1, "c": 1, "h": 1000, "w": 2500, "r": 1000, "s": 2500})"),
      2.5e6);
}

TEST(Pool2d, DecidesNearlyEveryAverageOf4096NormalValues) {
  const Outcome outcome = test::check_here(
      R"({"target": "cpu.avg_pool2d", "dims": {"n": 8, "h": 64, "w": 64, "r": 64, "s": 64}})",
      Effort::search);
  EXPECT_EQ(outcome.accuracy.elements, 64);
  EXPECT_LE(outcome.accuracy.undecided, 3);
}

// A fast convolution in f32 is three linear maps, each applied along both axes of a square tile.
using Number = std::complex<float>;
using Line = std::vector<Number>;
using Map = std::function<Line(Line)>;

struct FastMethod {
  Index tile;
  Map of_patch;
  Map of_kernel;
  Map back;
};

// Of radix 2, in Stockham's order.
Line fourier(Line line, double direction) {
  const std::size_t half = line.size() / 2;
  for (std::size_t done = 1; done <= half; done *= 2) {
    const Line parts = line;
    for (std::size_t i = 0; i < half; ++i) {
      const std::size_t turn = i % done;
      const Number twiddle(std::polar(
          1.0, direction * std::numbers::pi * static_cast<double>(turn) / static_cast<double>(done)));
      line[2 * i - turn] = parts[i] + twiddle * parts[i + half];
      line[2 * i - turn + done] = parts[i] - twiddle * parts[i + half];
    }
  }
  return line;
}

FastMethod by_fft() {
  const auto back = [](const Line& line) {
    Line result = fourier(line, 1);
    for (Number& each : result) each /= 16;
    return result;
  };
  return {16, [](const Line& line) { return fourier(line, -1); },
          [](const Line& line) { return fourier(line, 1); }, back};
}

Map by_matrix(std::vector<std::vector<double>> rows) {
  return [rows = std::move(rows)](const Line& line) {
    Line result(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      for (std::size_t j = 0; j < rows[i].size(); ++j) result[i] += static_cast<float>(rows[i][j]) * line[j];
    }
    return result;
  };
}

// Toom and Cook's construction.
FastMethod by_winograd(std::size_t tile, std::size_t taps) {
  const double points[] = {0, 1, -1, 2, -2, 0.5, -0.5, 3, -3, 1.0 / 3, -1.0 / 3, 4};
  const std::size_t last = tile - 1;
  std::vector<std::vector<double>> patch(tile, std::vector<double>(tile));
  auto kernel = patch;
  auto back = patch;
  for (std::size_t i = 0; i < tile; ++i) {
    patch[i][0] = 1;
    double denominator = 1;
    for (std::size_t other = 0; other < last; ++other) {
      if (other == i) continue;
      for (std::size_t j = tile; j-- > 0;)
        patch[i][j] = (j > 0 ? patch[i][j - 1] : 0) - points[other] * patch[i][j];
      if (i < last) denominator *= points[i] - points[other];
    }
    for (std::size_t j = 0; j < tile && i < last; ++j) {
      back[j][i] = std::pow(points[i], j);
      kernel[i][j] = back[j][i] / denominator;
    }
  }
  kernel[last][taps - 1] = back[tile - taps][last] = 1;
  return {static_cast<Index>(tile), by_matrix(patch), by_matrix(kernel), by_matrix(back)};
}

std::vector<Line> on_both_axes(std::vector<Line> square, const Map& map, DType storage) {
  for (int axis = 0; axis < 2; ++axis) {
    std::vector<Line> turned(square.size());
    for (const Line& line : square) {
      const Line mapped = map(line);
      for (std::size_t i = 0; i < mapped.size(); ++i) turned[i].push_back(mapped[i]);
    }
    square = std::move(turned);
  }
  for (Line& line : square) {
    for (Number& each : line) each.real(static_cast<float>(round_to(storage, each.real())));
  }
  return square;
}

struct Simulation {
  Algorithm algorithm;
  Index taps;
  DType storage;
  bool is_filter;

  FastMethod method() const {
    if (algorithm == Algorithm::fft) return by_fft();
    const Index tile =
        algorithm == Algorithm::winograd_4x4 ? 4 : (algorithm == Algorithm::winograd_6x6 ? 6 : 13);
    return by_winograd(tile, is_filter ? tile - taps + 1 : taps);
  }

  Contract contract() const {
    Contract result{.algorithm = algorithm};
    if (storage == DType::f32) return result;
    result.input_format = result.partial_format = storage;
    result.partial_count = 1;
    return result;
  }

  // An image of one tile, with padding, and one output image that is summed over `planes`.
  Case shape(Index planes) const {
    Case test_case = harness_for(is_filter ? "cpu.conv2d_backward_filter" : "cpu.conv2d").default_case();
    test_case.dim("n") = test_case.dim("c") = test_case.dim("k") = 1;
    test_case.dim(is_filter ? "n" : "c") = planes;
    test_case.dim("h") = method().tile;
    test_case.dim("w") = method().tile - 2;
    test_case.dim("r") = test_case.dim("s") = taps;
    test_case.attribute("pad_w") = 1;
    return test_case;
  }

  void run(const HostRun& host, Index planes) const {
    const FastMethod fast = method();
    const auto transformed = [&](const TensorView& tensor, Index plane, Index pad, const Map& map) {
      std::vector<Line> square(fast.tile, Line(fast.tile));
      for (Index i = 0; i < tensor.shape()[2]; ++i) {
        for (Index j = 0; j < tensor.shape()[3]; ++j)
          square[i][j + pad] =
              static_cast<float>(tensor.at({is_filter ? plane : 0, is_filter ? 0 : plane, i, j}));
      }
      return on_both_axes(square, map, storage);
    };
    std::vector<Line> sums(fast.tile, Line(fast.tile));
    for (Index plane = 0; plane < planes; ++plane) {
      const auto patch = transformed(host.input("x"), plane, 1, fast.of_patch);
      const auto kernel = transformed(host.inputs[is_filter ? 0 : 1], plane, 0, fast.of_kernel);
      for (Index i = 0; i < fast.tile * fast.tile; ++i)
        sums[i / fast.tile][i % fast.tile] +=
            patch[i / fast.tile][i % fast.tile] * kernel[i / fast.tile][i % fast.tile];
    }
    const auto result =
        on_both_axes(on_both_axes(sums, [](Line line) { return line; }, storage), fast.back, DType::f32);
    const TensorView& output = host.outputs.back();
    for (Index i = 0; i < output.size(); ++i) {
      const Axes at = coordinates_at(output.shape(), i);
      output.set(at, result[at[2]][at[3]].real());
    }
  }
};

constexpr Simulation kSimulations[] = {
    {Algorithm::fft, 5, DType::f32, false},           {Algorithm::fft, 3, DType::f32, true},
    {Algorithm::winograd_4x4, 3, DType::f32, false},  {Algorithm::winograd_6x6, 3, DType::f32, false},
    {Algorithm::winograd_6x6, 3, DType::f32, true},   {Algorithm::winograd_6x6, 3, DType::f16, false},
    {Algorithm::winograd_13x13, 5, DType::f32, false}};

TEST(FastConvolution, PassesOnEveryRecipeUnderItsOwnContractAndNotUnderTheDirectOne) {
  Random random(1);
  for (const Simulation& simulation : kSimulations) {
    SCOPED_TRACE(&simulation - kSimulations);
    int failed_as_direct = 0;
    for (int draw = 0; draw < 120; ++draw) {
      const Index planes = random.log_between(1, 16);
      Case test_case = simulation.shape(planes);
      test_case.seed = random.bits();
      draw_values(find_op(test_case.op), random, test_case);
      if (random.chance(0.2))
        test_case.operands[0].layout.broadcast = test_case.operands[1].layout.broadcast = 3;
      const HostRun host(test_case);
      simulation.run(host, planes);
      const auto verdict = [&](const Contract& contract) {
        return labels(
            judge(host.op, test_case, contract, host.inputs, host.outputs, Effort::search).violations);
      };
      EXPECT_THAT(verdict(simulation.contract()), testing::Each(HasSubstr("on-overflow"))) << "draw " << draw;
      if (!verdict({}).empty()) ++failed_as_direct;
    }
    EXPECT_GT(failed_as_direct, 0);
  }
}

TEST(FastConvolution, AnFftMayOverflowOnOneValueNearTheEndOfTheRange) {
  const auto verdict = [](const std::string& x) {
    const HostRun run(case_of("conv2d", R"("dims": {"n": 1, "c": 1, "h": 1, "w": 1, "k": 1, "r": 1, "s": 1},
        "operands": {"weight": {"values": 1e-20}, "x": {"values": )" +
                                            x + "}}"));
    run.output("out").set({0, 0, 0, 0}, kNan);
    return labels(run.judged({.algorithm = Algorithm::fft}).violations);
  };
  EXPECT_THAT(verdict("2e38"), ElementsAre("nonfinite/hazard/spurious-on-overflow"));
  EXPECT_THAT(verdict("2e37"), ElementsAre("nonfinite/defect/spurious"));
}

TEST(FastConvolution, DecidesNormalDataAndShowsALostChannel) {
  constexpr Index kPlanes = 16;
  for (const Simulation& simulation : kSimulations) {
    if (simulation.storage != DType::f32 || simulation.algorithm == Algorithm::winograd_13x13) continue;
    SCOPED_TRACE(&simulation - kSimulations);
    const HostRun host(simulation.shape(kPlanes));
    simulation.run(host, kPlanes);
    const Accuracy accuracy = host.judged(simulation.contract()).accuracy;
    EXPECT_LE(accuracy.undecided, accuracy.elements / 20);
    simulation.run(host, kPlanes - 1);
    EXPECT_THAT(labels(host.judged(simulation.contract()).violations), ElementsAre(kOutsideBudget));
  }
}

}  // namespace
}  // namespace ulpfuzz
