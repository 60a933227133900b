#include <gmock/gmock.h>

#include "minimize/repro/repro_source.hpp"
#include "tests/gpu/gpu_fixture.hpp"
#include "tests/support/campaigns.hpp"

namespace ulpfuzz::test {
namespace {

TEST_F(Gpu, CublasLtsScaledProductsAreClean) { expect_clean("'cublaslt.scaled_matmul.*'", 3000); }

TEST_F(Gpu, ReprosOfScaledProductsBuildAndComputeTheResult) {
  if (!has_nvcc()) GTEST_SKIP() << "no nvcc";
  for (const char* fields :
       {R"("target": "cublaslt.scaled_matmul.strips", "attributes": {"activation": "relu"})",
        R"("target": "cuda.scaled_matmul", "dtype": "e2m1x2,e2m1x2,e8m0,e8m0,bf16,bf16")"}) {
    const Case test_case =
        parse_case(std::string("{") + fields + R"(, "dims": {"m": 8, "n": 8, "k": 32}, "values": "ones"})");
    const Violation claim{.operand = "out",
                          .worst = WorstElement{.at = {0, 0}, .expected = 33, .expected_text = "33"}};
    const Ran repro = scratch.run_repro(write_repro(test_case, claim, scratch.path() / "repro"));
    EXPECT_EQ(repro.status, 0) << repro.err;
    EXPECT_THAT(repro.out, testing::HasSubstr("out[0, 0]: got 33"));
  }
}

}  // namespace
}  // namespace ulpfuzz::test
