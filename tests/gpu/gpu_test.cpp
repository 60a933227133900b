#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "kernels/runtime/arena.hpp"
#include "minimize/repro/repro_source.hpp"
#include "tests/gpu/gpu_fixture.hpp"
#include "tests/support/campaigns.hpp"
#include "tests/support/golden.hpp"

namespace ulpfuzz::test {
namespace {

using testing::HasSubstr;

TEST_F(Gpu, GoldenHashesHold) { expect_golden_hashes(DeviceKind::gpu); }

TEST_F(Gpu, AWriteOnEitherSideOfTheWorkspaceIsFound) {
  const std::unique_ptr<Queue> queue = device(DeviceKind::gpu).make_queue();
  Arena arena(*queue);
  for (const Index bytes : {Index{101}, Index{32} << 20, Index{1} << 31}) {
    arena.place({{Access::output, DType::f32, lay_out({4}, {}), 0}}, bytes);
    const auto stray_write_at = [&](Index at) {
      arena.upload(kFinitePoison);
      queue->fill(arena.workspace() + at, std::byte{0}, 1);
      arena.download(kFirstRun);
      queue->synchronize();
      const std::optional<GuardViolation> found = arena.find_stray_write(kFirstRun);
      return found ? std::optional(std::pair(found->place, found->distance)) : std::nullopt;
    };
    EXPECT_EQ(stray_write_at(-3), std::pair(GuardViolation::Place::before, Index{3}));
    EXPECT_EQ(stray_write_at(bytes - 1), std::nullopt);
    EXPECT_EQ(stray_write_at(bytes + 5), std::pair(GuardViolation::Place::after, Index{5}));
  }
}

TEST_F(Gpu, DoctorRunsACase) {
  EXPECT_THAT(scratch.ulpfuzz("doctor").out, HasSubstr("ok       cuda worker"));
}

TEST_F(Gpu, LaunchedKernelsAreNamed) {
  const Outcome outcome = check_here(R"({"target": "cuda.matmul.tiled", "dims": {"m": 129, "n": 65}})");
  if (const std::string& problem = device(DeviceKind::gpu).info().trace_problem; !problem.empty())
    GTEST_SKIP() << problem;
  ASSERT_EQ(outcome.launches.size(), 1);
  EXPECT_THAT(outcome.launches[0].kernel, HasSubstr("tiled_matmul"));
  EXPECT_THAT(outcome.launches[0].grid, testing::ElementsAre(6, 1, 1));
}

TEST_F(Gpu, EveryDtypeOfEveryTargetPassesAPlainCase) {
  for (const Target* target : match_targets("cu*")) {
    for (const std::string& dtypes : target->dtypes) {
      std::string operands;
      if (target->op == "matmul" && dtypes.starts_with('e')) operands = R"("b": {"layout": "col"})";
      if (target->name.starts_with("cublaslt.scaled_matmul"))
        operands = R"("a_scale": {"layout": "col"}, "b_scale": {"layout": "col"})";
      expect_no_defect(target->name, fmt::format(R"("dtype": "{}", "operands": {{{}}})", dtypes, operands));
    }
  }
}

TEST_F(Gpu, MathModesReachCublas) {
  const auto max_ulp = [](const std::string& target, const std::string& math) {
    const Outcome outcome =
        check_here(R"({"target": ")" + target + R"(", "values": "one_signed", "dims": {"m": 256, "n": 256},
                                          "options": {"math": ")" +
                   math + "\"}}");
    EXPECT_FALSE(outcome.has_defect()) << target << " " << math;
    return outcome.accuracy.max_ulp;
  };
  for (const char* target :
       {"cublas.matmul.sgemm", "cublas.matmul.gemm_ex", "cublas.matmul.strided_batched", "cublaslt.matmul"}) {
    EXPECT_LT(max_ulp(target, "pedantic"), 64);
    if (device(DeviceKind::gpu).info().compute_capability >= 80) {
      EXPECT_GT(max_ulp(target, "tf32"), 256) << target;
    }
  }
}

TEST_F(Gpu, CudnnTrainsBatchNormInBothLayoutsAndModes) {
  if (!has_module("cudnn")) GTEST_SKIP() << "no cuDNN";
  for (const char* layout : {"nchw", "nhwc"}) {
    for (const char* mode : {"spatial", "persistent"}) {
      expect_no_defect("cudnn.batch_norm",
                       std::string(R"("attributes": {"training": 1}, "options": {"mode": ")") + mode +
                           R"("}, "operands": {"x": {"layout": ")" + layout + R"("}, "out": {"layout": ")" +
                           layout + "\"}}");
    }
  }
}

TEST_F(Gpu, CublasIsRightOnEveryRowOfTenMillion) {
  const Ran ran = scratch.ulpfuzz("check cublas.matmul.sgemm --dims m=10M,n=5,k=7 --json");
  ASSERT_EQ(ran.status, 0) << ran.err << ran.out;
  EXPECT_EQ(ran.json().at("elements"), 50'000'000);
  EXPECT_LT(ran.json().at("undecided"), 500);
}

TEST_F(Gpu, OurOwnKernelsAndCudaMathAreClean) { expect_clean("'cuda.*'", 40'000); }
TEST_F(Gpu, SgemmAndDgemmAreClean) { expect_clean("cublas.matmul.sgemm cublas.matmul.dgemm", 8000); }
TEST_F(Gpu, CorpusCasesKeepTheirVerdicts) { expect_corpus_verdicts("cuda"); }
// Another GPU or library version may not have a fault, but must not show another in its place.
TEST_F(Gpu, LibraryFaultsKeepTheirVerdicts) {
  const Ran ran = scratch.ulpfuzz("replay --json " + shell_word((corpus_folder() / "libraries").string()));
  ASSERT_LE(ran.status, 1) << ran.err;
  const Json results = ran.json().at("results");
  ASSERT_FALSE(results.empty());
  for (const Json& result : results) {
    std::printf("%s\n", result.dump().c_str());
    EXPECT_THAT(result.at("status").get<std::string>(),
                testing::AnyOf("still fails", "fixed", "not checked"));
  }
}

TEST_F(Gpu, LibraryFaultsAreKnown) {
  const Ran ran = scratch.shell("cd " + shell_word(corpus_folder().string()) +
                                " && ulpfuzz replay libraries --known known-library-faults.jsonc");
  EXPECT_EQ(ran.status, 0) << ran.err << ran.out;
}

TEST_F(Gpu, StartingCasesPass) { expect_starting_cases("cuda"); }

// Whether or not this cuBLAS has the fault, the repro must agree with the check.
TEST_F(Gpu, AReproOfCublasLtBuildsAndAgreesWithTheCheck) {
  if (!has_nvcc()) GTEST_SKIP() << "no nvcc";
  for (const int k : {11520, 11528}) {
    const std::string text =
        R"({"target": "cublaslt.matmul", "dtype": "f16,f16,f32", "values": "ones", "dims": {"m": 8, "n": 1, "k": )" +
        std::to_string(k) + "}}";
    const Violation claim{
        .operand = "c",
        .worst = WorstElement{.at = {0, 0, 0}, .expected = static_cast<double>(k), .expected_text = "k"}};
    const Ran repro = scratch.run_repro(write_repro(parse_case(text), claim, scratch.path() / "repro"));
    EXPECT_EQ(repro.status, check_here(text).has_defect() ? 1 : 0) << repro.err;
    EXPECT_THAT(repro.out, HasSubstr("c[0, 0, 0]: got 1152"));
  }
}

TEST_F(Gpu, FastPowIsFoundToGiveNan) { expect_found({"cuda.pow.fast", "nonfinite", "hazard", 2000}); }

}  // namespace
}  // namespace ulpfuzz::test
