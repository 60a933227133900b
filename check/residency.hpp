// Which cases stay on the device, and are judged in tiles.
#pragma once

#include "check/harness.hpp"

namespace ulpfuzz {

struct Residency {
  DeviceKind device = DeviceKind::gpu;
  Index from_bytes = Index{16} << 20;
  Index tile_bytes = Index{32} << 20;

  bool applies(const Harness& harness, const Case& test_case) const;

  // What a check of the case needs, resident or not.
  double host_bytes(const Harness& harness, const Case& test_case) const;
};

// With all of its tensors there.
double held_host_bytes(const Harness& harness, const Case& test_case);

// An operand reaches further than a signed count of 32 bits, in bytes.
bool is_giant(const Harness& harness, const Case& test_case);

}  // namespace ulpfuzz
