#include "kernels/runtime/arena.hpp"

#include <gtest/gtest.h>

#include "core/layout.hpp"

namespace ulpfuzz {
namespace {

using Place = GuardViolation::Place;

// An input of 4 x 4 floats, an output whose rows are padded to 5 and which starts 1 past a boundary, and a
// workspace.
class ArenaTest : public testing::Test {
 protected:
  ArenaTest() {
    arena.place({{Access::input, DType::f32, lay_out({4, 4}, {}), 0},
                 {Access::output, DType::f32, lay_out({4, 4}, {.pad = 1}), 1}},
                100);
  }

  std::optional<std::tuple<int, Place, Index>> after_writing(std::byte* address) {
    arena.upload(kFinitePoison);
    *address = ~*address;
    arena.download(kFirstRun);
    const std::optional<GuardViolation> found = arena.find_stray_write(kFirstRun);
    return found ? std::optional(std::tuple(found->operand, found->place, found->distance)) : std::nullopt;
  }

  std::unique_ptr<Queue> queue = device(DeviceKind::cpu).make_queue();
  Arena arena{*queue};
};

TEST_F(ArenaTest, PlacesOperandsAtTheirOffsets) {
  const auto misalignment = [](const std::byte* address) {
    return reinterpret_cast<std::uintptr_t>(address) % 256;
  };
  EXPECT_EQ(misalignment(arena.device_addresses()[0]), 0);
  EXPECT_EQ(misalignment(arena.device_addresses()[1]), 4);
  EXPECT_EQ(misalignment(arena.workspace()), 0);
}

TEST_F(ArenaTest, AllowsWritesToOutputElementsAndTheWorkspace) {
  std::byte* out = arena.device_addresses()[1];
  for (std::byte* address : {out, out + 20, out + 75, arena.workspace(), arena.workspace() + 99}) {
    EXPECT_EQ(after_writing(address), std::nullopt);
  }
}

TEST_F(ArenaTest, FindsEveryOtherWrite) {
  std::byte* in = arena.device_addresses()[0];
  std::byte* out = arena.device_addresses()[1];
  EXPECT_EQ(after_writing(in + 9), std::tuple(0, Place::inside, 9));
  EXPECT_EQ(after_writing(in + 64), std::tuple(0, Place::after, 0));
  EXPECT_EQ(after_writing(out - 1), std::tuple(1, Place::before, 1));
  EXPECT_EQ(after_writing(out + 16), std::tuple(1, Place::inside, 16));
  EXPECT_EQ(after_writing(out + 76 + 1000), std::tuple(1, Place::after, 1000));
  EXPECT_EQ(after_writing(arena.workspace() - 3), std::tuple(GuardViolation::kWorkspace, Place::before, 3));
  EXPECT_EQ(after_writing(arena.workspace() + 100), std::tuple(GuardViolation::kWorkspace, Place::after, 0));
}

TEST(Poison, IsNaNOrLargeAndFiniteInEveryFormat) {
  for (const DType dtype : {DType::f64, DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::e5m2}) {
    const auto value_of = [&](std::byte poison) {
      const std::vector<std::byte> bytes(8, poison);
      return decode(dtype, load_bits(dtype, bytes.data(), 0));
    };
    for (const auto source : {&Poison::output, &Poison::workspace, &Poison::padding}) {
      EXPECT_TRUE(std::isnan(value_of(kNanPoison.*source)));
      EXPECT_TRUE(std::isfinite(value_of(kFinitePoison.*source)) && value_of(kFinitePoison.*source) > 256);
    }
  }
}

}  // namespace
}  // namespace ulpfuzz
