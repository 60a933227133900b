#include <gtest/gtest.h>

#include <numeric>
#include <set>
#include <thread>

#include "bench/timing/error_figures.hpp"
#include "bench/timing/runner.hpp"
#include "bench/timing/shapes.hpp"
#include "bench/timing/timed_call.hpp"
#include "kernels/runtime/status.hpp"
#include "reference/judge/ulp_histogram.hpp"
#include "tests/bench/own_target.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz::bench {
namespace {

using test::parse_case;

TEST(UlpHistogram, ABinIncludesItsUpperEdge) {
  UlpHistogram histogram;
  for (const double ulp : {0.0, 1e-9, 0.5, 0.5000001, 1.0, 3.0, 4.0}) histogram.add(ulp);
  EXPECT_EQ(histogram.octaves(kUlpBins), (std::vector<Index>{3, 2, 0, 2}));
  EXPECT_EQ(histogram.quantile(0.1), 0);
  EXPECT_EQ(histogram.quantile(0.8), 3);
  histogram.add(INFINITY);
  EXPECT_EQ(std::ssize(histogram.octaves(kUlpBins)), kUlpBins);
  EXPECT_EQ(histogram.quantile(1), INFINITY);
}

TEST(ErrorFigures, AreThoseOfErrorsThatWerePutIn) {
  test::HostRun run(
      parse_case(R"({"target": "libm.relu", "dims": {"rows": 1000, "cols": 70}, "values": 1.5})"));
  const auto measured = [&] { return measure_errors(run.op, run.test_case, {}, run.inputs, run.outputs); };
  const auto set_row = [&](Index row, double ulp) {
    for (Index column = 0; column < 70; ++column) run.output("out").set({row, column}, 1.5 + ulp * 0x1p-23);
  };
  for (Index row = 0; row < 1000; ++row) set_row(row, 0);
  EXPECT_EQ(measured().max_ulp, 0);

  for (Index row = 976; row < 1000; ++row) set_row(row, -3);
  set_row(15, 100);
  const ErrorFigures figures = measured();
  EXPECT_EQ(figures.elements, 70'000);
  EXPECT_EQ(figures.max_ulp, 100);
  EXPECT_EQ(figures.p99_ulp, 3);
  EXPECT_DOUBLE_EQ(figures.mean_ulp, (24 * 3 + 100) / 1000.0);
  EXPECT_DOUBLE_EQ(figures.bias_ulp, (100 - 24 * 3) / 1000.0);
  EXPECT_EQ(figures.budget_share, run.judged().accuracy.budget_share);
  EXPECT_EQ(figures.histogram, (std::vector<Index>{975 * Index{70}, 0, 0, 24 * Index{70}, 0, 0, 0, 0, 70}));
  ASSERT_EQ(figures.by_row.size(), 63);
  for (const RowBucket& bucket : figures.by_row) {
    const Index bad_rows = bucket.first_row == 0
                               ? 1
                               : (bucket.first_row < 976 ? 0 : std::min<Index>(16, 1000 - bucket.first_row));
    EXPECT_EQ(bucket.bad_elements, 70 * bad_rows) << bucket.first_row;
  }
}

TEST(ErrorFigures, FollowARowDimThatIsNotTheFirstAxis) {
  test::HostRun run(
      parse_case(R"({"target": "cpu.matmul", "dims": {"batch": 3, "m": 5, "n": 2, "k": 1}, "values": 1})"));
  for (Index position = 0; position < 30; ++position)
    run.output("c").set(coordinates_at({3, 5, 2}, position), 1);
  run.output("c").set({2, 3, 1}, NAN);
  const ErrorFigures figures = measure_errors(run.op, run.test_case, {}, run.inputs, run.outputs);
  EXPECT_EQ(figures.row_dim, "m");
  EXPECT_EQ(figures.max_ulp, INFINITY);
  EXPECT_EQ(figures.mean_ulp, 0);
  ASSERT_EQ(figures.by_row.size(), 5);
  for (const RowBucket& bucket : figures.by_row)
    EXPECT_EQ(bucket.bad_elements, bucket.first_row == 3 ? 1 : 0);
}

TEST(BenchShapes, EveryOpHasTheUsualOnesAndTheyAreValid) {
  for (const auto& op : all_ops()) {
    std::set<std::string> names;
    for (const NamedShape& shape : shapes_of(*op)) {
      Case test_case = op->default_case();
      for (const auto& [name, value] : shape.dims) test_case.dim(name) = value;
      for (const auto& [name, value] : shape.attributes) test_case.attribute(name) = value;
      set_dtypes(test_case, test::cpu_harness_of(test_case.op).usual_signature(DType::f32));
      op->complete(test_case);
      EXPECT_NO_THROW(op->validate(test_case)) << test_case.op << " " << shape.name;
      EXPECT_TRUE(names.insert(shape.name).second);
    }
    for (const char* name : {"small", "square", "transformer", "tall"})
      EXPECT_TRUE(names.contains(name)) << op->schema().name << " " << name;
  }
}

TEST(BenchShapes, WorkIsCountedAsIsUsual) {
  const auto work = [](std::string_view text) {
    const Case test_case = parse_case(text);
    const Work counted = work_of(harness_for(test_case.target), test_case);
    return std::pair(counted.operations, counted.bytes);
  };
  EXPECT_EQ(work(R"({"target": "cpu.matmul", "dims": {"m": 2, "n": 3, "k": 5}, "attributes": {"beta": 1}})"),
            std::pair(60.0, 4.0 * (10 + 15 + 2 * 6)));
  EXPECT_EQ(work(R"({"target": "cpu.sum", "dtype": "f64", "dims": {"rows": 2, "cols": 7}})"),
            std::pair(14.0, 8.0 * 16));
  EXPECT_EQ(work(R"({"target": "cpu.conv2d", "dims": {"n": 1, "c": 2, "h": 4, "w": 4, "k": 5}})").first,
            2 * 5 * 4 * 2 * 9);
  EXPECT_EQ(work(R"({"target": "cpu.scaled_dot_product_attention", "attributes": {"is_causal": 1},
                     "dims": {"heads": 1, "queries": 4, "keys": 3, "head_dim": 8}})")
                .first,
            4 * 8 * (1 + 2 + 3 + 3));
}

TEST(TimedCall, EveryCallSeesTheCasesOwnValues) {
  for (const char* values : {R"("normal")", "[1, 2, 3]"}) {
    const test::HostRun host(parse_case(std::string(R"({"target": "cpu.sgd", "dims": {"rows": 1, "cols": 3},
        "layout": {"offset": 1}, "operands": {"param": {"values": )") +
                                        values + "}}}"));
    std::vector<double> seen;
    const test::OwnTarget target("sgd", {"f32"}, [&](const ulpfuzz_call& call) {
      auto* param = static_cast<float*>(call.operands[0]->data);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(param) % kBaseAlignment, sizeof(float));
      seen.push_back(std::exchange(param[2], 99.0F));
    });
    StreamContext context;
    CallClock clock(DeviceKind::cpu, context.queue(DeviceKind::cpu));
    TimedCall call(target.harness(), host.test_case, context);
    call.time(clock, true);
    call.time(clock, false);
    EXPECT_EQ(seen, std::vector<double>(2, host.input("param").at({0, 2})));
  }
}

TEST(LocalTimer, TimesNoCaseThatTheTargetRefuses) {
  EXPECT_THROW(
      make_local_timer()->time(0, parse_case(R"({"target": "cpu.matmul", "dtype": "f16"})"), 1, true),
      UnsupportedCase);
}

TEST(Stopwatch, OnTheCpuItTimesASleepAndDoesNotCallItThrottling) {
  StreamContext context;
  const auto stopwatch = make_stopwatch(DeviceKind::cpu, context.queue(DeviceKind::cpu));
  for (int done = 0; done < 9; ++done) {
    stopwatch->start();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_GE(stopwatch->stop(), 1e-3);
  }
  EXPECT_FALSE(stopwatch->take_throttled());
  EXPECT_GT(stopwatch->cache_bytes(), 0);
}

// A device on which a case takes 1 ms, give or take, unless its seed asks for trouble.
class ScriptedTimer final : public Timer {
 public:
  enum Seed { kPlain, kWrong, kUnsupported, kHangsLater, kThrottled, kInterrupts };

  Row inspect(const Case& test_case) override {
    if (test_case.seed == kUnsupported) throw UnsupportedCase("not this");
    return {.status = test_case.seed == kWrong ? RowStatus::wrong : RowStatus::ok, .errors = ErrorFigures{}};
  }

  Burst time(Index number, const Case& test_case, Index calls, bool /*cold*/) override {
    EXPECT_NE(test_case.seed, kWrong);
    if (number < 0) return {768 * 768 * 768 * 2 / 1e9};  // the ceiling
    const int turn = calls > 0 ? turns_[number]++ : 0;
    if (calls > 0) order.push_back(number);
    if (test_case.seed == kHangsLater && turn == 2)
      throw TargetDown({Kind::hang, Severity::defect, "", "no end"});
    if (test_case.seed == kInterrupts && turn == 2) throw std::logic_error("stop");
    return {turn == 8 ? 1 : 1e-3 + 1e-5 * (turn - 4), 1e-3, test_case.seed == kThrottled, "f32"};
  }

  void forget() override {}
  DeviceSurvey survey(DeviceKind /*kind*/) override { return {1e9, 1024}; }

  std::vector<Index> order;

 private:
  std::map<Index, int> turns_;
};

std::vector<Job> scripted_jobs(const std::vector<std::uint64_t>& seeds) {
  std::vector<Job> jobs;
  for (const std::uint64_t seed : seeds) {
    jobs.push_back({parse_case(R"({"target": "cpu.matmul"})"), "one"});
    jobs.back().test_case.seed = seed;
  }
  make_names_unique(jobs);
  return jobs;
}

TEST(BenchRunner, ATroubledRowSpoilsNoOther) {
  using enum ScriptedTimer::Seed;
  ScriptedTimer timer;
  Results results;
  run_jobs(scripted_jobs({kWrong, kPlain, kPlain, kUnsupported, kHangsLater, kThrottled}), {}, timer, results,
           [](const RunStep& /*step*/) {});
  std::vector<std::string> verdicts;
  for (const Row& row : results.rows) verdicts.push_back(row.name + " " + std::string(name_of(row.status)));
  EXPECT_EQ(verdicts, (std::vector<std::string>{"cpu.matmul/one/f32 wrong", "cpu.matmul/one.2/f32 ok",
                                                "cpu.matmul/one.3/f32 unsupported",
                                                "cpu.matmul/one.4/f32 failed", "cpu.matmul/one.5/f32 ok"}));
  EXPECT_FALSE(results.rows[0].timing || results.rows[3].timing);
  EXPECT_EQ(results.google_runs.size(), 2 * (9 + 4));  // with the mean, median, deviation and its ratio
  EXPECT_FALSE(std::ranges::is_sorted(timer.order));

  const Timing& timing = results.rows[1].timing.value();
  EXPECT_EQ(timing.seconds, 1e-3);
  EXPECT_NEAR(timing.noise, 1.4826 * 0.02, 1e-9);  // the one slow repetition does not count
  EXPECT_EQ(timing.iterations, 2);
  EXPECT_FALSE(timing.throttled);
  EXPECT_TRUE(results.rows[4].timing.value().throttled);
  const Throughput& throughput = results.rows[1].throughput.value();
  EXPECT_DOUBLE_EQ(throughput.flops, 2 * 64 * 64 * 64 / 1e-3);
  EXPECT_EQ(throughput.ceiling, "f32");
  EXPECT_DOUBLE_EQ(throughput.ceiling_share.value(), throughput.flops / 1e9);
}

TEST(BenchRunner, AnInterruptLeavesNoRowHalfDone) {
  ScriptedTimer timer;
  Results results;
  EXPECT_THROW(run_jobs(scripted_jobs({ScriptedTimer::kPlain, ScriptedTimer::kInterrupts}), {}, timer,
                        results, [](const RunStep& /*step*/) {}),
               std::logic_error);
  ASSERT_EQ(results.rows.size(), 2);
  for (const Row& row : results.rows) EXPECT_EQ(row.status, RowStatus::skipped);
}

TEST(BenchRunner, AnInterruptKeepsDefectsAndRowsThatTookLong) {
  using enum ScriptedTimer::Seed;
  const auto first_row = [](std::uint64_t seed, const RunSettings& settings) {
    ScriptedTimer timer;
    Results results;
    EXPECT_THROW(run_jobs(scripted_jobs({seed, kInterrupts}), settings, timer, results,
                          [](const RunStep& /*step*/) {}),
                 std::logic_error);
    return results.rows.at(0).status;
  };
  EXPECT_EQ(first_row(kWrong, {}), RowStatus::wrong);
  EXPECT_EQ(first_row(kPlain, {.min_seconds = 1}), RowStatus::ok);
}

TEST(BenchJobs, TheInputHashIsOfTheValuesAlone) {
  const auto hash = [](const std::string& fields) {
    return unmeasured_row({parse_case("{" + fields + "}")}).input_hash;
  };
  const std::string plain = hash(R"("target": "cpu.matmul")");
  EXPECT_EQ(hash(R"("target": "planted.cpu.matmul.tf32", "layout": "col")"), plain);
  EXPECT_NE(hash(R"("target": "cpu.matmul", "seed": 1)"), plain);
  EXPECT_NE(hash(R"("target": "cpu.matmul", "dtype": "f64")"), plain);
}

}  // namespace
}  // namespace ulpfuzz::bench
