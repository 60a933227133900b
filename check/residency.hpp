// Which cases stay on the device, and are judged in tiles.
#pragma once

#include "check/bound_target.hpp"

namespace ulpfuzz {

struct Residency {
  DeviceKind device = DeviceKind::cuda;
  Index from_bytes = Index{16} << 20;
  Index tile_bytes = Index{32} << 20;

  bool applies(const Subject& subject, const Case& item) const;

  // What a check of the case needs, resident or not.
  double host_bytes(const Subject& subject, const Case& item) const;
};

// With all of its tensors there.
double held_host_bytes(const Subject& subject, const Case& item);

// An operand reaches further than a signed count of 32 bits, in bytes.
bool is_giant(const Subject& subject, const Case& item);

}  // namespace ulpfuzz
