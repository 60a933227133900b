#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "fuzz/check/repro_source.hpp"
#include "kernels/runtime/catalog.hpp"
#include "tests/support/campaigns.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/command.hpp"
#include "tests/support/golden.hpp"

namespace ulpfuzz::test {
namespace {

using testing::HasSubstr;

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    const DeviceInfo& gpu = device(DeviceKind::cuda).info();
    if (!gpu.usable()) GTEST_SKIP() << gpu.problem;
  }

  static bool has_module(const std::string& family) {
    return std::ranges::any_of(all_modules(), [&](const ModuleStatus* each) {
      return each->family == family && each->problem.empty();
    });
  }

  static void expect_no_defect(const std::string& target, const std::string& fields) {
    const Outcome outcome = check_here(R"({"target": ")" + target + R"(", )" + fields + "}");
    if (outcome.status == Status::unsupported && device(DeviceKind::cuda).info().compute_capability != 90)
      return;
    EXPECT_EQ(outcome.status, Status::judged) << target << " " << fields << ": " << outcome.reason;
    EXPECT_FALSE(outcome.has_defect())
        << target << " " << fields << testing::PrintToString(labels(outcome.violations));
    EXPECT_LT(outcome.accuracy.undecided, outcome.accuracy.elements / 2) << target << " " << fields;
  }

  bool has_nvcc() const { return scratch.shell("command -v nvcc").status == 0; }

  Scratch scratch;
};

TEST_F(Gpu, GoldenHashesHold) { expect_golden_hashes(DeviceKind::cuda); }

TEST_F(Gpu, DoctorRunsACase) {
  EXPECT_THAT(scratch.ulpfuzz("doctor").out, HasSubstr("ok       cuda worker"));
}

TEST_F(Gpu, LaunchedKernelsAreNamed) {
  const Outcome outcome = check_here(R"({"target": "cuda.matmul.tiled", "dims": {"m": 129, "n": 65}})");
  if (const std::string& problem = device(DeviceKind::cuda).info().trace_problem; !problem.empty())
    GTEST_SKIP() << problem;
  ASSERT_EQ(outcome.launches.size(), 1);
  EXPECT_THAT(outcome.launches[0].kernel, HasSubstr("tiled_matmul"));
  EXPECT_THAT(outcome.launches[0].grid, testing::ElementsAre(6, 1, 1));
}

TEST_F(Gpu, EveryDtypeOfEveryTargetPassesAPlainCase) {
  for (const Target* target : match_targets("cu*")) {
    for (const std::string& dtypes : target->dtypes) {
      const bool fp8 = dtypes.starts_with('e');
      expect_no_defect(target->name, R"("dtype": ")" + dtypes +
                                         (fp8 ? R"(", "operands": {"b": {"layout": "col"}})" : "\""));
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
    if (device(DeviceKind::cuda).info().compute_capability >= 80) {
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

class GpuPlanted : public Gpu, public testing::WithParamInterface<PlantedBug> {};

TEST_P(GpuPlanted, IsFoundAndReplays) { expect_found(GetParam()); }

INSTANTIATE_TEST_SUITE_P(Cuda, GpuPlanted,
                         testing::Values(PlantedBug{"planted.cuda.matmul.row_limit", "wrong", "defect",
                                                    200'000},
                                         PlantedBug{"planted.cuda.matmul.unordered", "nondeterministic"},
                                         PlantedBug{"planted.cuda.pow.exp_log", "nonfinite"},
                                         PlantedBug{"cuda.pow.fast", "nonfinite", "hazard", 2000},
                                         PlantedBug{"planted.cuda.relu.past_end", "memory"},
                                         PlantedBug{"planted.cuda.relu.illegal_address", "crash"},
                                         PlantedBug{"planted.cuda.relu.endless", "hang"}),
                         test_name);

}  // namespace
}  // namespace ulpfuzz::test
