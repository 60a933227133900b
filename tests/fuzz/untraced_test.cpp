// Outputs of a target that may have used any of several algorithms.

#include <gmock/gmock.h>

#include "check/untraced.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz::test {
namespace {

// For a 3 x 3 convolution in f32 that declares Winograd's budget, with its first output off by `error`.
std::vector<std::string> untraced_verdicts(const Target& target, float error) {
  const HostRun run(parse_case(R"({"target": "cpu.conv2d", "values": "ones"})"));
  const TensorView& out = run.output("out");
  const auto terms =
      static_cast<double>(run.test_case.dim("c") * run.test_case.dim("r") * run.test_case.dim("s"));
  for (Index i = 0; i < out.size(); ++i)
    out.set(coordinates_at(out.shape(), i), i == 0 ? terms + error : terms);
  const auto judged_by = [&](const Contract& contract) {
    return judge(run.op, run.test_case, contract, run.inputs, run.outputs, Effort::thorough);
  };
  return labels(judge_untraced(target, {.algorithm = Algorithm::winograd_6x6}, judged_by).violations);
}

TEST(Untraced, WhatOnlyATransformWouldExplainIsAHazard) {
  using testing::ElementsAre, testing::IsEmpty, testing::StartsWith;
  const Target undecided{.algorithm_signs = {{"winograd", Algorithm::winograd_6x6}}};
  EXPECT_THAT(untraced_verdicts(undecided, 0), IsEmpty());
  EXPECT_THAT(untraced_verdicts(undecided, 1e-4F), ElementsAre(StartsWith("wrong/hazard/")));
  EXPECT_THAT(untraced_verdicts(undecided, 8), ElementsAre(StartsWith("wrong/defect/")));
  EXPECT_THAT(untraced_verdicts(Target{}, 1e-4F), IsEmpty());
}

}  // namespace
}  // namespace ulpfuzz::test
