// The budget and the spike threshold of a dot product, against simulated honest arithmetic.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "core/case_json.hpp"
#include "fuzz/search/shapes.hpp"
#include "fuzz/search/values.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz {
namespace {

using Terms = std::span<const double>;

double add(double sum, double term) { return round_to(DType::f32, sum + term); }
double serial(Terms terms) { return std::accumulate(terms.begin(), terms.end(), 0.0, add); }
double reversed(Terms terms) { return std::accumulate(terms.rbegin(), terms.rend(), 0.0, add); }

double pairwise(Terms terms) {  // NOLINT(misc-no-recursion)
  if (terms.size() <= 1) return serial(terms);
  return add(pairwise(terms.first(terms.size() / 2)), pairwise(terms.subspan(terms.size() / 2)));
}

template <std::size_t kLanes>
double strided(Terms terms) {
  std::array<double, kLanes> lanes{};
  for (std::size_t i = 0; i < terms.size(); ++i) lanes.at(i % kLanes) = add(lanes.at(i % kLanes), terms[i]);
  return pairwise(lanes);
}

template <class SumBlock>
double in_blocks(Terms terms, std::size_t block, SumBlock add_block) {
  double total = 0;
  for (std::size_t first = 0; first < terms.size(); first += block) {
    total = add_block(total, terms.subspan(first, std::min(block, terms.size() - first)));
  }
  return total;
}

double blocked(Terms terms) {
  return in_blocks(terms, 64, [](double total, Terms block) { return add(total, serial(block)); });
}

double truncating(Terms terms) {
  return std::accumulate(terms.begin(), terms.end(), 0.0, [](double sum, double term) {
    const double nearest = sum + term;
    const double lost = std::fabs(sum) > std::fabs(term) ? term - (nearest - sum) : sum - (nearest - term);
    return round_to(DType::f32, lost * nearest < 0 ? std::nextafter(nearest, 0) : nearest,
                    Rounding::toward_zero);
  });
}

// Sixteen products and the accumulator are aligned to the largest, cut to 25 fraction bits, and summed.
double tensor_core(Terms terms) {
  return in_blocks(terms, 16, [](double total, Terms block) {
    double largest = std::fabs(total);
    for (const double term : block) largest = std::max(largest, std::fabs(term));
    if (largest == 0 || !std::isfinite(largest)) return std::accumulate(block.begin(), block.end(), total);
    const double unit = std::ldexp(1, std::ilogb(largest) - 25);
    const auto add_aligned = [&](double sum, double term) { return sum + std::trunc(term / unit) * unit; };
    return round_to(DType::f32,
                    std::accumulate(block.begin(), block.end(), add_aligned(0, total), add_aligned),
                    Rounding::toward_zero);
  });
}

// Four parts, each rounded to the output's type and added in it.
double split_in_bf16(Terms terms) {
  return in_blocks(terms, terms.size() / 4 + 1, [](double total, Terms block) {
    return round_to(DType::bf16, total + round_to(DType::bf16, serial(block)));
  });
}

struct Arithmetic {
  const char* name;
  const char* dtypes;
  Contract contract;
  std::vector<double (*)(Terms)> orders;
};

class HonestSums : public testing::TestWithParam<Arithmetic> {};

// Column j of the product is summed in order j. The orders see exact products, as a fused multiply-add does.
void simulate(const test::HostRun& run, const Arithmetic& arithmetic) {
  const Contract& contract = arithmetic.contract;
  const auto input = [&](const char* name, const Axes& at) {
    const double value = run.input(name).at(at);
    return contract.input_format ? round_to(*contract.input_format, value, contract.input_rounding) : value;
  };
  std::vector<double> terms(run.test_case.dim("k"));
  for (Index j = 0; j < run.test_case.dim("n"); ++j) {
    for (Index k = 0; k < std::ssize(terms); ++k) terms[k] = input("a", {0, 0, k}) * input("b", {0, k, j});
    run.output("c").set({0, 0, j}, arithmetic.orders[j](terms));
  }
}

TEST_P(HonestSums, AreNeitherWrongNorSpikes) {
  const Arithmetic& arithmetic = GetParam();
  const Harness& harness = harness_for("cpu.matmul");
  Random random(hash_text(arithmetic.name));
  double highest_share = 0;
  for (int number = 0; number < 600; ++number) {
    Case test_case = harness.default_case();
    set_dtypes(test_case, harness.parse_signature(arithmetic.dtypes));
    test_case.seed = number;
    test_case.dim("m") = 1;
    test_case.dim("n") = std::ssize(arithmetic.orders);
    test_case.dim("k") = draw_extent(random, 1, number % 20 == 0 ? 200'000 : 5000);
    draw_values(harness.op(), random, test_case);
    const test::HostRun run(test_case);
    simulate(run, arithmetic);
    const Judgement judgement =
        judge(run.op, test_case, arithmetic.contract, run.inputs, run.outputs, Effort::search);
    const auto is_false_alarm = [](const Violation& each) { return !each.symptom.ends_with("on-overflow"); };
    ASSERT_TRUE(std::ranges::none_of(judgement.violations, is_false_alarm))
        << testing::PrintToString(test::labels(judgement.violations)) << compact_text(to_json(test_case));
    highest_share = std::max(highest_share, judgement.accuracy.budget_share);
  }
  EXPECT_GT(highest_share, 0.15) << "the budget is far looser than any simulated error";
}

INSTANTIATE_TEST_SUITE_P(
    Simulated, HonestSums,
    testing::Values(
        Arithmetic{"f32", "f32", {}, {serial, reversed, pairwise, blocked, strided<2>, strided<32>}},
        Arithmetic{"f16_inputs", "f16,f16,f32", {}, {serial, pairwise, strided<8>}},
        Arithmetic{"truncating", "f32", {.rounding = Rounding::toward_zero}, {truncating}},
        Arithmetic{"tensor_f16",
                   "f16,f16,f32",
                   {.block_terms = 8, .block_fraction_bits = 25},
                   {tensor_core, serial}},
        Arithmetic{"tensor_tf32",
                   "f32",
                   {.input_format = DType::tf32, .block_terms = 4, .block_fraction_bits = 25},
                   {tensor_core}},
        Arithmetic{
            "split_bf16", "bf16", {.partial_format = DType::bf16, .partial_count = 4}, {split_in_bf16}}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace ulpfuzz
