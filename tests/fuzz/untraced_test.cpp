// Outputs of a target that may have used any of several algorithms.
#include "fuzz/check/untraced.hpp"

#include <gmock/gmock.h>

#include "fuzz/check/execution.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz::test {
namespace {

// For a 3 x 3 convolution in f32 that declares Winograd's budget, with its first output off by `error`.
std::vector<std::string> untraced_verdicts(const Target& target, float error) {
  const Case item = parse_case(R"({"target": "cpu.conv2d", "values": "ones"})");
  const Subject& subject = subject_named(item.target);
  Lane lane;
  Arena arena(lane.queue(DeviceKind::cpu));
  Execution execution(subject, item, lane, arena);
  execution.make_inputs();
  execution.run(kNanPoison, kFirstRun);
  const Tensors outputs = arena.outputs(kFirstRun);
  *reinterpret_cast<float*>(outputs[item.operand_number("out")].data) += error;
  return labels(judge_untraced(target, subject.op(), item, {.algorithm = Algorithm::winograd_6x6},
                               arena.inputs(), outputs, Effort::thorough)
                    .violations);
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
