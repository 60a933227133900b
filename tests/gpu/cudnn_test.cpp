#include <gmock/gmock.h>

#include <set>

#include "minimize/repro/repro_source.hpp"
#include "tests/gpu/gpu_fixture.hpp"

namespace ulpfuzz::test {
namespace {

using testing::Contains, testing::HasSubstr, testing::Not;

class Cudnn : public Gpu {
 protected:
  void SetUp() override {
    Gpu::SetUp();
    if (!IsSkipped() && !has_module("cudnn")) GTEST_SKIP() << "no cuDNN";
  }
};

constexpr const char* kSameConvolution =
    R"("dims": {"n": 16, "c": 16, "h": 32, "w": 32, "k": 16}, "attributes": {"pad_h": 1, "pad_w": 1})";

std::string with_algorithm(const std::string& algorithm) {
  return kSameConvolution + (R"(, "options": {"math": "fma", "algorithm": ")" + algorithm) + R"("})";
}

TEST_F(Cudnn, EveryTargetPassesItsDefaultCase) {
  for (const Target* target : match_targets("cudnn.*")) expect_no_defect(target->name, R"("seed": 1)");
}

TEST_F(Cudnn, TheConvolutionAlgorithmsKeepTheirContracts) {
  for (const char* each :
       {"implicit_precomp_gemm", "implicit_gemm", "gemm", "fft", "fft_tiling", "winograd_nonfused"})
    expect_no_defect("cudnn.conv2d", with_algorithm(each));
  for (const char* each : {"0", "1", "fft", "fft_tiling", "winograd_nonfused"})
    expect_no_defect("cudnn.conv2d_backward_data", with_algorithm(each));
  for (const char* each : {"0", "1", "3", "fft"})
    expect_no_defect("cudnn.conv2d_backward_filter", with_algorithm(each));
}

TEST_F(Cudnn, FilterGradientsWithAtomicsDifferFromRunToRunAndAlgorithm1Repeats) {
  const auto verdict = [](const char* algorithm) {
    const Outcome outcome =
        check_here(R"({"target": "cudnn.conv2d_backward_filter", )" + with_algorithm(algorithm) + "}");
    EXPECT_EQ(outcome.status, Status::judged) << outcome.reason;
    return labels(outcome.violations);
  };
  EXPECT_THAT(verdict("0"), Contains("nondeterministic/hazard/bits"));
  EXPECT_THAT(verdict("3"), Contains("nondeterministic/hazard/bits"));
  EXPECT_THAT(verdict("1"), Not(Contains(HasSubstr("nondeterministic"))));
}

TEST_F(Cudnn, TheEngineOptionReachesDifferentKernels) {
  std::set<std::string> kernels;
  for (const char* engine : {"0", "1", "2", "3", "4", "5"}) {
    const Outcome outcome =
        check_here(std::string(R"({"target": "cudnn.conv2d.graph", "options": {"engine": )") + engine +
                       "}, " + kSameConvolution + "}",
                   Effort::search);
    ASSERT_EQ(outcome.status, Status::judged) << outcome.reason;
    EXPECT_FALSE(outcome.has_defect()) << engine;
    std::string names;
    for (const Launch& launch : outcome.launches) names += launch.kernel;
    kernels.insert(names);
  }
  EXPECT_GE(kernels.size(), 4);
}

TEST_F(Cudnn, ReprosOfBothApisBuildAndComputeTheResult) {
  if (!has_nvcc()) GTEST_SKIP() << "no nvcc";
  for (const std::string target : {"cudnn.conv2d", "cudnn.conv2d.graph"}) {
    const Violation claim{
        .operand = "out",
        .worst = WorstElement{.at = {0, 0, 0, 0}, .expected = 72, .expected_text = "72", .allowed = 0.5}};
    const Case test_case = parse_case(R"({"values": "ones", "target": ")" + target + R"("})");
    const Ran repro = scratch.run_repro(write_repro(test_case, claim, scratch.path() / target));
    EXPECT_EQ(repro.status, 0) << repro.out << repro.err;
    EXPECT_THAT(repro.out, HasSubstr("got 72"));
  }
}

}  // namespace
}  // namespace ulpfuzz::test
