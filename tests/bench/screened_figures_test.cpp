#include "tests/support/screened_figures.hpp"

#include <gtest/gtest.h>

#include "tests/bench/own_target.hpp"
#include "tests/support/host_screen.hpp"

namespace ulpfuzz::test {
namespace {

const HostScreen kFiguresEngine;

TEST(ScreenedFigures, OfABenchmarkAreTheHostsInAnyTiles) {
  for (const char* text :
       {R"({"target": "cpu.matmul", "dims": {"batch": 3, "m": 131, "n": 37, "k": 20}})",
        R"({"target": "cpu.layer_norm", "dims": {"rows": 200, "cols": 150}})",
        R"({"target": "cpu.layer_norm_backward"})", R"({"target": "planted.cpu.matmul.tf32"})"}) {
    EXPECT_GT(expect_same_error_figures(kFiguresEngine, text, 1e9), 0);
    EXPECT_GT(expect_same_error_figures(kFiguresEngine, text, 5e4), 0);
  }
}

TEST(ScreenedFigures, OfASweepAreTheHosts) {
  for (const double factor : {1 + 0x1p-24, 0.0, 2.0}) {
    const OwnTarget target("exp", {"f32"},
                           OwnTarget::mapping([=](double x) { return std::exp(x) * factor; }));
    EXPECT_GT(expect_same_sweep(kFiguresEngine, target.harness(), {.range = bench::InputRange{1, 1.07}}), 0);
  }
}

TEST(ScreenedFigures, OfASweepDoNotRestOnAScreenThatIsWrong) {
  struct Flattering final : HostScreen {
    void launch(const ScreenJob& job, Queue& queue) const override {
      HostScreen::launch(job, queue);
      const ScreenStretches& stretches = job.outputs.front().stretches;
      std::fill_n(stretches.tallies, stretches.count, ErrorTally{});
    }
  };
  const OwnTarget target("exp", {"f32"}, OwnTarget::mapping([](double x) { return std::exp(x) * 1.001; }));
  expect_same_sweep(Flattering(), target.harness(), {.range = bench::InputRange{1, 1.01}});
}

}  // namespace
}  // namespace ulpfuzz::test
