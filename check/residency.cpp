#include "check/residency.hpp"

#include "check/tile_screen.hpp"
#include "kernels/runtime/arena.hpp"
#include "kernels/runtime/resident_arena.hpp"
#include "reference/op/tiling.hpp"

namespace ulpfuzz {

bool Residency::applies(const Harness& harness, const Case& test_case) const {
  if (harness.target().device != device || harness.pipeline() != nullptr) return false;
  const Placements placements = harness.placements(test_case);
  return !harness.op().has_derived_inputs() && ResidentArena::takes(test_case, placements) &&
         Arena::image_bytes(placements) >= from_bytes;
}

double Residency::host_bytes(const Harness& harness, const Case& test_case) const {
  if (!applies(harness, test_case)) return held_host_bytes(harness, test_case);
  const Tile largest = Tiling(harness.op(), test_case, tile_bytes).tile(0);
  return 2 * largest.bytes() + harness.op().reference_bytes(largest.test_case());
}

double held_host_bytes(const Harness& harness, const Case& test_case) {
  return Arena::host_bytes(harness.placements(test_case), harness.target().device) +
         harness.op().reference_bytes(test_case);
}

double screen_speed_up(const Harness& harness, const Case& test_case) {
  // Far less than the screen gains, since the host still judges what fails.
  constexpr double kSpeedUp = 8;
  constexpr Index kLongestSum = Index{1} << 17;

  const Op& op = harness.op();
  const bool is_screened =
      harness.target().device == DeviceKind::gpu && harness.pipeline() == nullptr &&
      op.budget_source() == BudgetSource::proven &&
      std::ranges::count(test_case.operands, DType::f64, &Operand::dtype) == 0 &&
      op.terms(test_case) <= kLongestSum &&
      op.least_screen_bytes(test_case) <=
          kLargestTileShareOfDevice * static_cast<double>(device(DeviceKind::gpu).info().memory);
  return is_screened ? kSpeedUp : 1;
}

bool is_giant(const Harness& harness, const Case& test_case) {
  return std::ranges::any_of(harness.placements(test_case), [](const Placement& placement) {
    return placement.access != Access::absent &&
           placement.geometry.span() * size_of(placement.dtype) > Index{1} << 31;
  });
}

}  // namespace ulpfuzz
