// Faults that hide in the worst-case budget of a long sum must show under the default contract, on values
// that the search draws: the half of them that have a large value at an end.
#include <gmock/gmock.h>

#include <cfloat>

#include "core/recipe_catalog.hpp"
#include "fuzz/search/values.hpp"
#include "kernels/cpu/loops/attention_call.hpp"
#include "kernels/cpu/loops/batch_norm_call.hpp"
#include "kernels/cpu/loops/cross_entropy_call.hpp"
#include "kernels/cpu/loops/layer_norm_call.hpp"
#include "kernels/cpu/loops/reductions_call.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kTerms = 2'500'000;
constexpr Index kTile = 64;  // the last one has 32 terms
constexpr int kMostDraws = 8;

enum class Fault { none, dropped_tile, half_accumulator };

// A pairwise sum, but for the current fault in its long sums.
class FaultySum {
 public:
  inline static Fault fault = Fault::none;

  explicit FaultySum(Index terms)
      : fault_(terms < kTerms ? Fault::none : fault), left_(terms / kTile * kTile), sum_(terms) {}

  void add(float term) {
    if (fault_ == Fault::dropped_tile && left_-- <= 0) return;
    if (fault_ != Fault::half_accumulator) return sum_.add(term);
    half_ = round_to(DType::f16, half_ + term);
  }
  float total() const { return fault_ == Fault::half_accumulator ? static_cast<float>(half_) : sum_.total(); }

 private:
  Fault fault_;
  Index left_;
  api::PairwiseSum<float> sum_;
  double half_ = 0;
};

// The operands of a run, in the op's order.
class Operands {
 public:
  explicit Operands(const test::HostRun& run) : run_(run) {}

  api::View operator[](int operand) const {
    const TensorView& tensor = run_.outputs[operand];
    api::View view{tensor.data, {}, {}};
    std::ranges::copy(tensor.geometry.shape, view.shape);
    std::ranges::copy(tensor.geometry.strides, view.strides);
    return view;
  }

 private:
  const test::HostRun& run_;
};

struct LongSum {
  std::string op;
  void (*compute)(const Operands&);
  std::uint64_t seed = 2;

  friend std::ostream& operator<<(std::ostream& out, const LongSum& sum) { return out << sum.op; }
};

void maximum(const Operands& v) {
  api::View x = v[0];
  if (FaultySum::fault == Fault::dropped_tile) x.shape[1] = x.shape[1] / kTile * kTile;
  api::loops_max<float>(x, v[1]);
  auto& out = v[1].at<float>(0);
  if (FaultySum::fault == Fault::half_accumulator) out = static_cast<float>(round_to(DType::f16, out));
}

using namespace api;
using S = FaultySum;
constexpr double kEps = 1e-5;
constexpr double kRmsEps = FLT_EPSILON;

const LongSum kLongSums[] = {
    {"sum", [](const Operands& v) { loops_sum<float, S>(v[0], v[1]); }},
    {"mean", [](const Operands& v) { loops_mean<float, S>(v[0], v[1]); }},
    {"max", maximum},
    {"dot", [](const Operands& v) { loops_dot<float, S>(v[0], v[1], v[2]); }},
    {"norm", [](const Operands& v) { loops_norm<float, S>(v[0], v[1], 2); }},
    {"var", [](const Operands& v) { loops_var<float, S>(v[0], v[1], 1); }},
    {"std", [](const Operands& v) { loops_std<float, S>(v[0], v[1], 1); }},
    {"cumsum", [](const Operands& v) { loops_cumsum<float, S>(v[0], v[1]); }},
    {"softmax", [](const Operands& v) { loops_softmax<float, S>(v[0], v[1]); }},
    {"log_softmax", [](const Operands& v) { loops_log_softmax<float, S>(v[0], v[1]); }},
    {"logsumexp", [](const Operands& v) { loops_logsumexp<float, S>(v[0], v[1]); }},
    {"cross_entropy", [](const Operands& v) { loops_cross_entropy<float, S>(v[0], v[1], v[2], 1, 0, -100); }},
    {"layer_norm", [](const Operands& v) { loops_layer_norm<float, S>(v[0], v[1], v[2], v[3], kEps); }},
    {"rms_norm", [](const Operands& v) { loops_rms_norm<float, S>(v[0], v[1], v[2], kRmsEps); }},
    {"batch_norm",
     [](const Operands& v) {
       loops_batch_norm<float, S>(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], true, 0.1, kEps);
     }},
    {"scaled_dot_product_attention",
     [](const Operands& v) {
       loops_scaled_dot_product_attention<float, S>(v[0], v[1], v[2], v[3], v[4], {}, {}, {}, kMaskLikeQuery,
                                                    false, 1, -1, -1, false, 0);
     }},
    {"softmax_backward", [](const Operands& v) { loops_softmax_backward<float, S>(v[0], v[1], v[2]); }},
    {"log_softmax_backward",
     [](const Operands& v) { loops_log_softmax_backward<float, S>(v[0], v[1], v[2]); }},
    {"logsumexp_backward", [](const Operands& v) { loops_logsumexp_backward<float, S>(v[0], v[1], v[2]); }},
    {"cross_entropy_backward",
     [](const Operands& v) { loops_cross_entropy_backward<float, S>(v[0], v[1], v[2], v[3], 1, 0, -100); }},
    {"layer_norm_backward",
     [](const Operands& v) {
       loops_layer_norm_backward<float, S>(v[0], v[1], v[2], v[3], v[4], v[5], kEps);
     }},
    {"rms_norm_backward",
     [](const Operands& v) { loops_rms_norm_backward<float, S>(v[0], v[1], v[2], v[3], v[4], kRmsEps); }},
    {"batch_norm_backward",
     [](const Operands& v) {
       loops_batch_norm_backward<float, S>(v[0], v[1], v[2], v[3], v[4], v[5], kEps);
     }},
    {"scaled_dot_product_attention_backward",
     [](const Operands& v) {
       loops_scaled_dot_product_attention_backward<float, S>(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7],
                                                             {}, {}, kMaskLikeQuery, false, 1, -1, -1, false,
                                                             0);
     },
     4},  // only one draw in five puts the large key where the one query attends to it
};

// One sum of `terms` terms, with every other dim 1.
Case one_sum(const std::string& name, ulpfuzz::Index terms) {
  const Harness& harness = test::cpu_harness_of(name);
  Case test_case = harness.default_case();
  for (auto& dim : test_case.dims) dim.value = 1;
  test_case.dim(std::ranges::find(harness.op().schema().dims, DimRole::reduction, &DimSpec::role)->name) =
      terms;
  if (name == "batch_norm") test_case.attribute("training") = 1;
  harness.op().complete(test_case);
  return test_case;
}

// Leaves out what an overflow excuses.
bool is_flagged(const Case& test_case, const std::function<void(const test::HostRun&)>& compute) {
  const test::HostRun run(test_case);
  compute(run);
  return std::ranges::any_of(judge(run.op, test_case, {}, run.inputs, run.outputs, Effort::search).violations,
                             [](const Violation& violation) {
                               return violation.severity == Severity::defect || violation.kind == Kind::spike;
                             });
}

class LongSums : public testing::TestWithParam<LongSum> {};

TEST_P(LongSums, ShowADroppedTileAndAHalfAccumulator) {
  const Op& op = find_op(GetParam().op);
  Case test_case = one_sum(GetParam().op, kTerms);
  const auto shows = [&](Fault fault) {
    FaultySum::fault = fault;
    return is_flagged(test_case, [](const test::HostRun& run) { GetParam().compute(Operands(run)); });
  };
  Random random(GetParam().seed);
  for (const Fault fault : {Fault::dropped_tile, Fault::half_accumulator}) {
    // The data that showed one fault are the first to be tried on the other.
    int draws = 0;
    for (bool caught = fault == Fault::half_accumulator && shows(fault); !caught; caught = shows(fault)) {
      ASSERT_LT(draws++, kMostDraws) << "fault " << static_cast<int>(fault);
      test_case.seed = draws;
      for (Operand& operand : test_case.operands) operand.overrides.clear();
      draw_values(op, random, test_case);
      while (
          std::ranges::all_of(test_case.operands, [](const Operand& each) { return each.overrides.empty(); }))
        draw_edge_value(op, random, test_case);
    }
    std::printf("%s: fault %d shows after %d new draws\n", test_case.op.c_str(), static_cast<int>(fault),
                draws);
    if (draws > 0) {
      EXPECT_FALSE(shows(Fault::none));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, LongSums, testing::ValuesIn(kLongSums),
                         [](const auto& test) { return test.param.op; });

// Of the best kind: its two sums are pairwise, and a negative result is cut off.
float one_pass_variance(const View& x) {
  const auto count = static_cast<float>(x.shape[1]);
  const float mean =
      sum_of<PairwiseSum<float>>(x.shape[1], [&](ulpfuzz::Index i) { return x.at<float>(0, i); }) / count;
  const float squares = sum_of<PairwiseSum<float>>(
      x.shape[1], [&](ulpfuzz::Index i) { return x.at<float>(0, i) * x.at<float>(0, i); });
  return std::max(0.0F, squares / count - mean * mean);
}

TEST(OnePassVariance, ShowsOnEverySeedWithAMeanOfTenThousand) {
  FaultySum::fault = Fault::none;
  Case test_case = one_sum("var", 65'536);
  Recipe& recipe = test_case.operand("x").recipe = {.kind = RecipeKind::large_mean, .spread = 13};
  set_value(recipe, 1e4);
  for (test_case.seed = 0; test_case.seed < 20; ++test_case.seed) {
    EXPECT_TRUE(is_flagged(test_case, [](const test::HostRun& run) {
      run.output("out").set({0}, one_pass_variance(Operands(run)[0]));
    }));
    EXPECT_FALSE(is_flagged(test_case, [](const test::HostRun& run) {
      loops_var<float, S>(Operands(run)[0], Operands(run)[1], 1);
    }));
  }
}

}  // namespace
}  // namespace ulpfuzz
