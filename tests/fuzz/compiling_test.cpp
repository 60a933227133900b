// Measuring what a target spends on compiling, and learning which changes of a case need none.
#include <gmock/gmock.h>

#include <bit>
#include <set>
#include <thread>

#include "fuzz/job/compile_timer.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/opening_plan.hpp"
#include "fuzz/search/variants.hpp"

namespace ulpfuzz::test {
namespace {

Target norm_in_triton() {
  Target target = harness_for("cpu.rms_norm").target();
  target.dtypes = {"bf16", "f32"};
  target.device = DeviceKind::gpu;
  target.worker_kind = WorkerKind::python;
  return target;
}

CompileTime time_of_runs(std::initializer_list<int> milliseconds) {
  const Target target = norm_in_triton();
  const CompileTimer timer(target, [](double /*seconds*/) {});
  for (const int each : milliseconds) {
    const InTarget inside(Watchdog::Stage::run, 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(each));
  }
  return timer.measured();
}

TEST(CompileTimer, CountsOnlyRunsThatAreFarSlowerThanTheSecond) {
  const CompileTime twice = time_of_runs({300, 0, 300});
  EXPECT_GT(twice.first_run, 0.2);
  EXPECT_GT(twice.total, twice.first_run + 0.2);
  EXPECT_EQ(time_of_runs({200, 200}).total, 0);
  const CompileTime delayed = time_of_runs({0, 300});
  EXPECT_EQ(delayed.total, 0);
  EXPECT_GT(delayed.by_chance, 0.2);
}

struct Explored {
  Index compilations = 0;
  std::set<Index> rows;
  std::set<Index> cols;
};

// Children of one compiled case, for a kernel that takes a second to compile for each new key.
Explored explore_variants(std::uint64_t seed, const std::function<Index(const Case&)>& key_of) {
  constexpr SizeClass kSize = SizeClass::small;
  const Target target = norm_in_triton();
  const Harness harness(target);
  Random random(seed);
  Variants variants(harness);
  Case first = harness.default_case();
  first.dim("rows") = 100;
  first.dim("cols") = 200;
  variants.add(first, kSize, random);
  std::set<Index> compiled{key_of(first)};
  Explored explored;
  for (int number = 0; number < 1000; ++number) {
    std::optional<Variants::Plan> plan = variants.plan_probe(kSize, 0, random);
    if (!plan) plan = variants.plan_free(kSize, random);
    const std::optional<Case> child =
        changed_case(harness, *plan.value().parent, plan->change, kSize, random);
    if (!child) {
      variants.note_no_child(*plan);
      continue;
    }
    EXPECT_TRUE(is_valid(harness, *child) && is_supported(harness, *child));
    const bool compiles = compiled.insert(key_of(*child)).second;
    variants.note_child(*plan, kSize, &*child, compiles ? 1 : 0, random);
    explored.compilations += compiles ? 1 : 0;
    explored.rows.insert(child->dim("rows"));
    explored.cols.insert(child->dim("cols"));
  }
  return explored;
}

TEST(Variants, ADimThatIsAConstantOfTheKernelIsLeftAlone) {
  for (std::uint64_t seed = 1; seed <= 5; ++seed) {
    const Explored explored = explore_variants(seed, [](const Case& each) { return each.dim("cols"); });
    EXPECT_LE(explored.compilations, 2) << seed;
    EXPECT_GT(explored.rows.size(), 50U) << seed;
  }
}

TEST(Variants, ADimThatOnlyChoosesABlockVariesWithinIt) {
  const auto block_and_alignment = [](const Case& each) {
    const auto cols = static_cast<std::uint64_t>(each.dim("cols"));
    return static_cast<Index>(2 * std::bit_ceil(cols)) + (cols % 16 == 0 ? 1 : 0);
  };
  for (std::uint64_t seed = 1; seed <= 5; ++seed) {
    const Explored explored = explore_variants(seed, block_and_alignment);
    EXPECT_LE(explored.compilations, 1) << seed;
    EXPECT_GT(explored.cols.size(), 5U) << seed;
  }
}

TEST(Variants, AFreeDimReachesASizeClassThatHasNoCase) {
  const Target target = norm_in_triton();
  const Harness harness(target);
  Random random(1);
  Variants variants(harness);
  const auto run = [&](const std::optional<Variants::Plan>& plan, SizeClass size) {
    const std::optional<Case> child = changed_case(harness, *plan.value().parent, plan->change, size, random);
    child ? variants.note_child(*plan, size, &*child, 0, random) : variants.note_no_child(*plan);
  };
  variants.add(harness.default_case(), SizeClass::small, random);
  EXPECT_FALSE(variants.plan_free(SizeClass::thin, random));
  for (int probe = 0; probe < 12; ++probe)
    run(variants.plan_probe(SizeClass::small, 0, random), SizeClass::small);
  for (int child = 0; child < 10; ++child) run(variants.plan_free(SizeClass::thin, random), SizeClass::thin);
  EXPECT_TRUE(variants.has(SizeClass::thin));
}

TEST(Opening, OfAPythonKernelHasAModelsShapeAsItsSecondCase) {
  const Target target = norm_in_triton();
  const Harness harness(target);
  const OpeningPlan plan(harness, opening_budget(harness, HUGE_VAL, 16 * 50), 1);
  const Case second = plan.make(1).value();
  EXPECT_EQ(second.dim("rows"), 8192);
  EXPECT_EQ(second.dim("cols"), 4096);
}

}  // namespace
}  // namespace ulpfuzz::test
