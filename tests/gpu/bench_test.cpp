#include <nlohmann/json.hpp>
#include <thread>

#include "bench/results/sweep_results.hpp"
#include "bench/timing/timed_call.hpp"
#include "tests/gpu/gpu_fixture.hpp"

namespace ulpfuzz::test {
namespace {

TEST_F(Gpu, TheStopwatchSurvivesWorkThatWaitsForItsStream) {
  StreamContext context;
  Queue& queue = context.queue(DeviceKind::gpu);
  bench::CallClock clock(DeviceKind::gpu, queue);
  constexpr Index kBytes = Index{256} << 20;
  const Memory memory = queue.allocate(kBytes);
  const double seconds = clock.time(true, [&] {
    queue.fill(memory.get(), std::byte{1}, kBytes);
    queue.synchronize();
  });
  EXPECT_GT(seconds, kBytes / 1e14);  // no memory is that fast, so the events are around the work
  EXPECT_GT(clock.stopwatch().cache_bytes(), 0);
  EXPECT_EQ(clock.stopwatch().throttle_problem(), "");
}

TEST_F(Gpu, TheStopwatchLeavesOutTheHostsTime) {
  StreamContext context;
  Queue& queue = context.queue(DeviceKind::gpu);
  bench::CallClock clock(DeviceKind::gpu, queue);
  const Memory memory = queue.allocate(256);
  const auto dawdle_and_fill = [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    queue.fill(memory.get(), std::byte{1}, 256);
  };
  double shortest = 1;
  for (int done = 0; done < 20; ++done) shortest = std::min(shortest, clock.time(true, dawdle_and_fill));
  EXPECT_LT(shortest, 1e-3);
}

TEST_F(Gpu, BenchMeasuresRowsOnBothSidesOfAFault) {
  const Ran ran = scratch.ulpfuzz(
      "bench cuda.exp planted.cuda.relu.illegal_address cuda.softmax.online cublaslt.matmul "
      "--dims rows=64,cols=4097 --dims m=512,n=512,k=512 --json");
  ASSERT_EQ(ran.status, 1) << ran.err;
  const bench::Results results = bench::results_from_json(ran.json());
  ASSERT_EQ(results.rows.size(), 4);
  for (const bench::Row& row : results.rows) {
    ASSERT_EQ(row.can_be_ranked(), !row.target.starts_with("planted")) << row.name << ": " << row.reason;
    if (!row.can_be_ranked()) continue;
    EXPECT_FALSE(row.kernels.empty()) << row.name;
    EXPECT_TRUE(row.throughput.value().ceiling_share) << row.name;
  }
}

// The figures are those of a public exhaustive run against MPFR.
TEST_F(Gpu, SweepsGiveTheKnownMaximaOfCuda13) {
  const Ran ran = scratch.ulpfuzz("sweep cuda.exp cuda.log cuda.sin cuda.tanh --json");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  const bench::SweepResults results = bench::sweep_results_from_json(ran.json());
  EXPECT_EQ(results.sweeps.size(), 4 * 3);
  const auto& facts = results.environment.facts;
  const auto toolkit = std::ranges::find(facts, "libraries.cuda", &Setting<std::string>::name);
  ASSERT_NE(toolkit, facts.end());
  if (toolkit->value.find("13.0") == std::string::npos) GTEST_SKIP() << "the figures are for CUDA 13.0";

  const auto sweep_of = [&](const std::string& op) {
    return *std::ranges::find(results.sweeps, "cuda." + op + "/f32", &bench::Sweep::name);
  };
  for (const auto& [op, max_ulp] : {std::pair{"exp", 1.931}, {"log", 0.864}, {"sin", 1.499}, {"tanh", 1.815}})
    EXPECT_NEAR(sweep_of(op).max_ulp, max_ulp, 1e-3) << op;
  EXPECT_EQ(sweep_of("exp").worst.value().input, -0x1.bcc73p+3);
  EXPECT_EQ(sweep_of("log").worst.value().input, 0x1.476956p-1);
}

}  // namespace
}  // namespace ulpfuzz::test
