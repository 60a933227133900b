// The libraries' own faults. expect_found minimises every planted bug.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "core/process.hpp"
#include "tests/gpu/gpu_fixture.hpp"
#include "tests/support/campaigns.hpp"

namespace ulpfuzz::test {
namespace {

// As a search found it on an H100.
TEST_F(Gpu, CublasLtsDroppedTailShrinksToAShortRepro) {
  if (!has_nvcc()) GTEST_SKIP() << "no nvcc";
  if (!cublaslt_drops_the_tail()) GTEST_SKIP() << "the fault is known only in cuBLASLt 13.1.0 on Hopper";
  scratch.write("finding.json",
                R"({"kind": "wrong", "severity": "defect", "symptom": "outside-budget", "case": {
      "target": "cublaslt.matmul", "dtype": "f16,f16,f32", "dims": {"m": 8, "n": 8, "k": 44816}, "values": "exact"}})");
  const Ran ran = scratch.ulpfuzz("minimize finding.json --json");
  ASSERT_EQ(ran.status, 1) << ran.err;
  const Json result = ran.json();
  const Json& dims = result.at("dims");
  EXPECT_LE(dims.at("k"), 11528) << dims;
  EXPECT_LE(dims.at("batch").get<Index>() * dims.at("m").get<Index>() * dims.at("n").get<Index>(), 64);
  EXPECT_FALSE(result.at("passing").is_null());
  expect_working_repros(result);
  const std::string source =
      read_file(scratch.path() / result.at("repro").get<std::string>(), kLargestJsonFile);
  EXPECT_LT(std::ranges::count(source, '\n'), 200);  // half of it is the same in every repro
  EXPECT_THAT(source, testing::HasSubstr("CUBLASLT_ALGO_CONFIG_SPLITK_NUM"));
  EXPECT_THAT(source, testing::Not(testing::HasSubstr("Heuristic")));
}

TEST_F(Gpu, ComputeSanitizerGivesTheLineOfAStrayAccessOrARace) {
  if (!has_nvcc() || !find_program("compute-sanitizer")) GTEST_SKIP() << "no nvcc or no compute-sanitizer";
  for (const auto& [name, error] : {std::pair("relu.past_end", "Invalid __global__"),
                                    {"relu.illegal_address", "Invalid __global__"},
                                    {"relu.loads_whole_tiles", "Invalid __global__ read"},
                                    {"sum.missing_barrier", "Race reported"}}) {
    const std::string search = fmt::format("fuzz planted.cuda.{0} --seed 1 --stop-at-defect --out {0}", name);
    ASSERT_EQ(scratch.ulpfuzz(search).status, 1);
    const Ran ran = scratch.ulpfuzz(
        fmt::format("minimize $(ls {}/findings/* | grep -v hazard | head -n 1) --time 5s --json", name));
    EXPECT_THAT(compact_text(ran.json().at("sanitizer")),
                testing::AllOf(testing::HasSubstr(error), testing::ContainsRegex("at repro.cu:[0-9]+")));
  }
}

TEST_F(Gpu, CudnnsNondeterministicFilterGradientGetsARepro) {
  if (!has_nvcc() || !has_module("cudnn")) GTEST_SKIP() << "no nvcc or no cuDNN";
  scratch.write("case.json", R"({"target": "cudnn.conv2d_backward_filter", "options": {"algorithm": "0"},
      "dims": {"n": 16, "c": 16, "h": 32, "w": 32, "k": 16, "r": 3, "s": 3}})");
  const Ran ran = scratch.ulpfuzz("minimize case.json --strict --json --time 20s");
  ASSERT_EQ(ran.status, 1) << ran.err;
  const Json result = ran.json();
  EXPECT_EQ(result.at("kind"), "nondeterministic");
  EXPECT_GT(result.at("rate").at("hits"), 0);
  expect_working_repros(result);
}

}  // namespace
}  // namespace ulpfuzz::test
