#include "check/residency.hpp"

#include "kernels/runtime/arena.hpp"
#include "kernels/runtime/resident_arena.hpp"
#include "reference/op/tiling.hpp"

namespace ulpfuzz {

bool Residency::applies(const Subject& subject, const Case& item) const {
  return subject.target().device == device && subject.pipeline() == nullptr && ResidentArena::takes(item) &&
         Arena::image_bytes(subject.placements(item)) >= from_bytes;
}

double Residency::host_bytes(const Subject& subject, const Case& item) const {
  if (!applies(subject, item)) return held_host_bytes(subject, item);
  const Tile largest = Tiling(subject.op(), item, tile_bytes).tile(0);
  return 2 * largest.bytes() + subject.op().reference_bytes(largest.item());
}

double held_host_bytes(const Subject& subject, const Case& item) {
  return Arena::host_bytes(subject.placements(item), subject.target().device) +
         subject.op().reference_bytes(item);
}

bool is_giant(const Subject& subject, const Case& item) {
  return std::ranges::any_of(subject.placements(item), [](const Placement& placement) {
    return placement.access != Access::absent &&
           placement.geometry.span() * size_of(placement.dtype) > Index{1} << 31;
  });
}

}  // namespace ulpfuzz
