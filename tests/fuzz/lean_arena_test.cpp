// A large case on the CPU keeps no copy of its inputs, and must still get every check.
#include <gtest/gtest.h>

#include "kernels/runtime/arena.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz::test {
namespace {

TEST(LeanArena, FindsAndMendsWhatACopyWouldShow) {
  using Found = std::tuple<int, GuardViolation::Place, Index>;
  using enum GuardViolation::Place;
  constexpr Index kFloats = Index{17} << 20;
  const Placements placements{{Access::input, DType::f32, lay_out({kFloats}, {}), 0},
                              {Access::in_place, DType::f32, lay_out({4, 4}, {.pad = 1}), 0}};
  for (const DeviceKind kind : {DeviceKind::cpu, DeviceKind::gpu}) {
    const std::unique_ptr<Queue> queue = device(DeviceKind::cpu).make_queue();
    Arena arena(*queue);
    arena.place(placements, 0);
    arena.be_lean_if_large(kind);
    const std::vector<std::byte*> addresses = arena.device_addresses();
    const Tensors inputs = arena.inputs();
    EXPECT_EQ(inputs[0].data == addresses[0], kind == DeviceKind::cpu);
    const auto write_inputs = [&] {
      inputs[0].set({kFloats - 2}, 3);
      inputs[1].set({0, 0}, 5);
    };
    const auto after_writing = [&](std::byte* address, RunResult result) -> std::optional<Found> {
      arena.upload(kFinitePoison);
      *address = ~*address;
      arena.download(result);
      arena.mend_inputs(write_inputs);
      const std::optional<GuardViolation> found = arena.find_stray_write(result);
      return found ? std::optional(Found(found->operand, found->place, found->distance)) : std::nullopt;
    };
    write_inputs();
    EXPECT_EQ(after_writing(addresses[1], kFirstRun), std::nullopt);
    EXPECT_EQ(after_writing(addresses[0] + 4 * kFloats - 7, kLaterRun), Found(0, inside, 4 * kFloats - 7));
    EXPECT_EQ(inputs[0].at({kFloats - 2}), 3);
    EXPECT_EQ(after_writing(addresses[0] - 9, kLaterRun), Found(0, before, 9));
    EXPECT_EQ(after_writing(addresses[1] + 18, kLaterRun), Found(1, inside, 18));
    EXPECT_NE(arena.outputs(kFirstRun)[1].at({0, 0}), 5);
    EXPECT_EQ(arena.outputs(kLaterRun)[1].at({0, 0}), 5);
  }
}

// The padding makes the case large, and leaves little to judge.
TEST(LeanArena, GivesTheSameVerdicts) {
  const auto verdicts = [](const std::string& target, const std::string& beta) {
    return labels(check_here(R"({"target": ")" + target +
                                 R"(", "dims": {"m": 2, "n": 3, "k": 5}, "attributes": {"beta": )" + beta +
                                 R"(}, "operands": {"a": {"layout": {"pad": "17Mi"}}}})",
                             Effort::search)
                      .violations);
  };
  using Verdicts = std::vector<std::string>;
  EXPECT_EQ(verdicts("cpu.matmul", "1"), Verdicts{});
  EXPECT_EQ(verdicts("planted.cpu.matmul.reads_c", "0"), Verdicts{"memory/defect/old-output"});
  EXPECT_EQ(labels(check_here(
                       R"({"target": "planted.cpu.relu.clobbers_input", "dims": {"rows": 1, "cols": "8Mi"}})",
                       Effort::search)
                       .violations),
            Verdicts{"memory/defect/input"});
}

}  // namespace
}  // namespace ulpfuzz::test
