#include <fmt/core.h>

#include "check/tile_screen.hpp"
#include "tests/gpu/gpu_fixture.hpp"
#include "tests/support/residency.hpp"
#include "tests/support/screen_agreement.hpp"
#include "tests/support/screened_figures.hpp"

namespace ulpfuzz::test {
namespace {

void expect_gpu_screen_to_agree(const std::vector<SizeClass>& sizes, Index cases_per_target,
                                Index least_cases) {
  ASSERT_NE(gpu_screen_engine(), nullptr);
  const ScreenAgreement agreement = expect_screen_to_agree(
      *gpu_screen_engine(),
      {"cuda.*", "planted.cuda.*", "cublas.matmul.*", "cudnn.conv2d", "cudnn.conv2d_backward_data",
       "cudnn.conv2d_backward_filter", "cudnn.*pool*", "cudnn.batch_norm*"},
      sizes, cases_per_target, 1);
  Index screened = 0;
  for (const auto& op : all_ops()) {
    if (std::ranges::count(op->schema().operands, Content::scales, &OperandSpec::content) > 0)
      continue;  // the host judges these
    const ScreenAgreement::OfOp& counts = agreement.by_op.at(op->schema().name);
    fmt::print("{:40}{:7} cases{:7} screened{:5} sent back\n", op->schema().name, counts.cases,
               counts.screened, counts.sent_back);
    EXPECT_GT(counts.screened, 0) << op->schema().name;
    screened += counts.screened;
  }
  fmt::print("{} cases screened, and {} with violations; {:.0f} f64 operations a nanosecond\n", screened,
             agreement.with_violations, gpu_screen_engine()->f64_operations_per_nanosecond());
  EXPECT_GE(screened, least_cases);
  EXPECT_GT(agreement.with_violations, screened / 50);
}

TEST_F(Gpu, TheScreenAgreesWithTheHostOnAHundredThousandCases) {
  expect_gpu_screen_to_agree({SizeClass::tiny, SizeClass::small}, 1800, 100'000);
}

TEST_F(Gpu, TheScreenAgreesWithTheHostOnLargerCases) {
  expect_gpu_screen_to_agree({SizeClass::medium, SizeClass::thin}, 30, 1500);
}

TEST_F(Gpu, TheScreenGivesTheHostsErrorFigures) {
  ASSERT_NE(gpu_screen_engine(), nullptr);
  for (const char* text :
       {R"({"target": "cuda.matmul.tiled", "dims": {"batch": 3, "m": 531, "n": 137, "k": 300}})",
        R"({"target": "cuda.layer_norm.two_pass", "dims": {"rows": 2000, "cols": 1500}})",
        R"({"target": "cuda.scaled_dot_product_attention_backward"})"})
    EXPECT_GT(expect_same_error_figures(*gpu_screen_engine(), text, 1e7), 0);
  for (const char* target : {"cuda.tanh", "cuda.exp", "cuda.sqrt"})
    EXPECT_GT(
        expect_same_sweep(*gpu_screen_engine(), harness_for(target), {.range = bench::InputRange{0.5, 1.5}}),
        0);
}

TEST_F(Gpu, ScreenedTilesGiveTheSameFindingsAsHostMemory) {
  ASSERT_NE(gpu_screen_engine(), nullptr);
  expect_same_outcomes_in_tiles("cuda.*", 4, gpu_screen_engine());
  EXPECT_NE(expect_same_outcomes_in_tiles("planted.cuda.*", 8, gpu_screen_engine()).find("outside-budget"),
            std::string::npos);
}

}  // namespace
}  // namespace ulpfuzz::test
