#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "check/checker.hpp"
#include "core/case_json.hpp"
#include "kernels/runtime/status.hpp"
#include "reference/bounds/product_tile.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/host_screen.hpp"
#include "tests/support/residency.hpp"
#include "tests/support/screen_agreement.hpp"

namespace ulpfuzz::test {
namespace {

const HostScreen kHostScreen;

Outcome check_with(const ScreenEngine& engine, const std::string& text) {
  const Case test_case = parse_case(text);
  return Checker({.screening = {.from_cost = 0, .engine = &engine}})
      .check(harness_for(test_case.target), test_case, Effort::thorough);
}

TEST(Screen, EveryOpWithoutScalesHasOneThatAgreesWithTheHost) {
  const ScreenAgreement agreement = expect_screen_to_agree(
      kHostScreen, {"cpu.*", "libm.*"}, {SizeClass::tiny, SizeClass::tiny, SizeClass::small}, 24, 1);
  for (const auto& op : all_ops()) {
    if (std::ranges::count(op->schema().operands, Content::scales, &OperandSpec::content) > 0)
      continue;  // the host judges these
    const ScreenAgreement::OfOp& counts = agreement.by_op.at(op->schema().name);
    EXPECT_GT(counts.screened, counts.cases / 2) << op->schema().name;
    EXPECT_LE(counts.sent_back, counts.screened / 4) << op->schema().name;
  }
}

TEST(Screen, PassesNoPlantedBug) {
  EXPECT_GT(expect_screen_to_agree(kHostScreen, {"planted.cpu.*"}, {SizeClass::tiny, SizeClass::small}, 16, 1)
                .with_violations,
            40);
}

TEST(Screen, TilesOfAResidentCaseGetTheSameFindings) {
  expect_same_outcomes_in_tiles("cpu.*", 4, &kHostScreen);
  EXPECT_NE(expect_same_outcomes_in_tiles("planted.cpu.*", 8, &kHostScreen).find("outside-budget"),
            std::string::npos);
}

TEST(Screen, ZerosAndADoubledResultFail) {
  for (const char* target : {"cpu.matmul", "cpu.layer_norm", "cpu.softmax", "cpu.conv2d",
                             "cpu.scaled_dot_product_attention", "cpu.avg_pool2d", "libm.exp"}) {
    const Harness& harness = harness_for(target);
    const Case test_case = harness.default_case();
    for (const double factor : {1.0, 0.0, 2.0}) {
      Checker runner;
      const CaseRun run = runner.check_and_show(harness, test_case);
      const TensorView& result =
          *std::ranges::find_if(run.outputs.rbegin(), run.outputs.rend(), &TensorView::present);
      for (Index position = 0; position < result.size(); ++position)
        result.set(coordinates_at(result.shape(), position), factor * result.at_position(position));
      Checker screening({.screening = {.from_cost = 0, .engine = &kHostScreen}});
      EXPECT_EQ(screening.check_finished(harness, test_case, {run.inputs, run.outputs}, Effort::search)
                    .has_defect(),
                factor != 1)
          << target << " times " << factor;
    }
  }
}

TEST(Screen, ASearchGetsTheWorstElementAndTheCountButOnlyAThoroughCheckSaysWhere) {
  const Harness& harness = harness_for("cpu.layer_norm");
  const Case test_case = harness.default_case();
  Checker runner;
  const CaseRun run = runner.check_and_show(harness, test_case);
  for (const auto& [row, error] : {std::pair{3, 1.0}, {40, 1000.0}, {50, 2.0}})
    run.outputs.back().set({row, 7}, run.outputs.back().at({row, 7}) + error);
  for (const Effort effort : {Effort::search, Effort::thorough}) {
    const Outcome outcome = Checker({.screening = {.from_cost = 0, .engine = &kHostScreen}})
                                .check_finished(harness, test_case, {run.inputs, run.outputs}, effort);
    ASSERT_EQ(outcome.violations.size(), 1);
    const Violation& violation = outcome.violations.front();
    EXPECT_EQ(violation.bad_elements, 3);
    EXPECT_EQ(violation.worst.value().at, (Axes{40, 7}));
    EXPECT_EQ(violation.where.empty(), effort == Effort::search);
  }
}

TEST(Screen, DecodesFactorsAsTheHostDoes) {
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16, DType::e4m3, DType::e5m2}) {
    for (std::uint32_t pattern = 0; pattern < 1U << 16; ++pattern) {
      const std::uint32_t word = pattern << 16 | (pattern & 0x101);
      const Index last = 4 / size_of(dtype) - 1;
      const auto* bytes = reinterpret_cast<const std::byte*>(&word);
      const double expected = load_value(dtype, bytes, last);
      const double got = LoadedFactor(bytes + last * size_of(dtype)).decoded({dtype, {}});
      ASSERT_TRUE(got == expected || (std::isnan(got) && std::isnan(expected)))
          << name_of(dtype) << ' ' << word;
    }
  }
}

constexpr const char* kWrongProduct = R"({"target": "planted.cpu.matmul.tf32"})";

TEST(Screen, TheHostJudgesWhenTheDeviceHasNoMemory) {
  struct Full final : HostScreen {
    void launch(const ScreenJob& /*job*/, Queue& /*queue*/) const override {
      throw MemoryExhausted("it is full");
    }
  };
  EXPECT_TRUE(check_with(Full(), kWrongProduct).has_defect());
  const Outcome sound = check_with(Full(), R"({"target": "cpu.matmul"})");
  EXPECT_EQ(sound.accuracy.elements, 64 * 64);
  EXPECT_FALSE(sound.has_defect());
}

TEST(Screen, TheAuditCatchesAScreenThatIsWrong) {
  struct Blind final : HostScreen {
    void launch(const ScreenJob& job, Queue& queue) const override {
      HostScreen::launch(job, queue);
      ScreenTally& tally = job.tallies[job.outputs.front().operand];
      tally = {.accuracy = tally.accuracy, .sample = {.value = 1.001 * tally.sample.value}};
    }
  };
  EXPECT_TRUE(check_with(Blind(), kWrongProduct).has_defect());
}

TEST(Screen, HasTheHostsTypicalErrorForLongSums) {
  struct Sampling final : HostScreen {
    void launch(const ScreenJob& job, Queue& queue) const override {
      HostScreen::launch(job, queue);
      const ScreenOutput& output = *std::ranges::max_element(job.outputs, {}, &ScreenOutput::sampled);
      operand = output.operand;
      position = output.sampled;
      sample = job.tallies[operand].sample;
    }
    mutable int operand = 0;
    mutable Index position = -1;
    mutable Expected<double> sample;
  };
  for (
      const char* text :
      {R"({"target": "cpu.matmul", "dims": {"m": 2, "n": 2, "k": 5000}})",
       R"({"target": "cpu.conv2d", "dims": {"n": 1, "c": 333, "h": 4, "w": 4, "k": 2}})",
       R"({"target": "cpu.conv2d_backward_filter", "dims": {"n": 5, "c": 1, "h": 39, "w": 37, "k": 2}})",
       R"({"target": "cpu.matmul", "dims": {"m": 13, "n": 11, "k": 300}})",
       R"({"target": "cpu.scaled_dot_product_attention", "dims": {"heads": 2, "queries": 7, "keys": 700, "head_dim": 5}})",
       R"({"target": "cpu.scaled_dot_product_attention_backward", "attributes": {"is_causal": 1},
    "dims": {"heads": 2, "queries": 40, "keys": 31, "head_dim": 5}})",
       R"({"target": "cpu.scaled_dot_product_attention_backward", "dims": {"heads": 4, "head_dim": 5},
    "attributes": {"heads_per_kv": 2, "value_head_dim": 3, "window_left": 9, "soft_cap": 5},
    "operands": {"cu_seqlens_q": {"values": [0, 20, 32]}}})"}) {
    Case test_case = parse_case(text);
    for (test_case.seed = 0; test_case.seed < 8; ++test_case.seed) {
      const Sampling engine;
      const Harness& harness = harness_for(test_case.target);
      Checker checker({.screening = {.from_cost = 0, .engine = &engine}});
      const CaseRun run = checker.check_and_show(harness, test_case);
      Expected<double> expected;
      harness.op()
          .reference(test_case, run.inputs, run.contract)
          .narrow->expect(engine.operand, engine.position, {&expected, 1});
      EXPECT_NEAR(engine.sample.typical / expected.typical, 1, 1e-9) << text;
      EXPECT_NEAR(engine.sample.budget / expected.budget, 1, 1e-9) << text;
    }
  }
}

TEST(Screen, HasTheHostsBoundsForAttentionWhoseFactorsAreRounded) {
  struct Keeping final : HostScreen {
    void launch(const ScreenJob& job, Queue& queue) const override {
      HostScreen::launch(job, queue);
      const ScreenOutput& output = job.outputs.front();
      kept.assign(output.stretches.expectations, output.stretches.expectations + output.size);
    }
    mutable std::vector<Expected<double>> kept;
  };
  const Case test_case = parse_case(
      R"({"target": "cpu.scaled_dot_product_attention_backward", "dims": {"queries": 7, "keys": 9, "head_dim": 5}})");
  const Harness& harness = harness_for(test_case.target);
  const Contract contract{.input_format = DType::tf32};
  const Keeping engine;
  Checker checker({.screening = {.from_cost = 0, .engine = &engine}});
  Checker runner;
  const CaseRun run = runner.check_and_show(harness, test_case);
  const std::unique_ptr<Runs> runs =
      finished_runs(harness.op(), test_case, contract, {run.inputs, run.outputs});
  for (const char* name : {"grad_query", "grad_key", "grad_value"}) {
    const int operand = test_case.operand_number(name);
    const std::array<Index, 2> bounds{0, run.outputs[operand].size()};
    ASSERT_TRUE(
        checker.screen_of(harness, *runs)->measure(Tile(harness.op(), test_case), contract, operand, bounds));
    std::vector<Expected<double>> expected(engine.kept.size());
    harness.op().reference(test_case, run.inputs, contract).narrow->expect(operand, 0, expected);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_NEAR(engine.kept[i].budget / expected[i].budget, 1, 1e-9) << name;
      EXPECT_NEAR(engine.kept[i].typical / expected[i].typical, 1, 1e-9) << name;
    }
  }
}

TEST(Screen, KeepsABroadcastInputSmall) {
  struct Measuring final : HostScreen {
    void launch(const ScreenJob& job, Queue& queue) const override {
      span = job.inputs[1].geometry.span();
      HostScreen::launch(job, queue);
    }
    mutable Index span = 0;
  };
  Case test_case = parse_case(R"({"target": "cpu.matmul", "dims": {"batch": 50, "m": 2, "n": 3, "k": 4}})");
  test_case.operands[1].layout.broadcast = 1;
  const Measuring engine;
  EXPECT_FALSE(check_with(engine, to_json(test_case).dump()).has_defect());
  EXPECT_EQ(engine.span, 3 * 4);
}

TEST(Screen, IsLeftOutWhereTheHostIsQuicker) {
  struct Counting final : HostScreen {
    void launch(const ScreenJob& job, Queue& queue) const override {
      ++launches;
      HostScreen::launch(job, queue);
    }
    double f64_operations_per_nanosecond() const override { return rate; }
    double rate = 0;
    mutable int launches = 0;
  };
  const auto is_screened = [](double rate, const char* dims) {
    Counting engine;
    engine.rate = rate;
    const Case test_case = parse_case(std::string(R"({"target": "cpu.softmax", "dims": )") + dims + "}");
    Checker({.screening = {.engine = &engine}})
        .check(harness_for(test_case.target), test_case, Effort::search);
    return engine.launches > 0;
  };
  EXPECT_TRUE(is_screened(1e4, R"({"rows": 256, "cols": 128})"));
  EXPECT_FALSE(is_screened(10, R"({"rows": 256, "cols": 128})"));
  EXPECT_FALSE(is_screened(1e4, R"({"rows": 1, "cols": 32768})"));
  EXPECT_FALSE(is_screened(1e4, R"({"rows": 8, "cols": 8})"));
}

}  // namespace
}  // namespace ulpfuzz::test
