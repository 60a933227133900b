// Which cases are resident: their tensors stay on the device, and are fetched and judged a tile at a time.
#pragma once

#include "check/harness.hpp"

namespace ulpfuzz {

struct Residency {
  DeviceKind device = DeviceKind::gpu;
  Index from_bytes = Index{16} << 20;
  Index tile_bytes = Index{32} << 20;

  bool applies(const Harness& harness, const Case& test_case) const;

  // The host memory that a check of the case needs, resident or not.
  double host_bytes(const Harness& harness, const Case& test_case) const;
};

// The host memory that a check needs if all of the case's tensors are held on the host.
double held_host_bytes(const Harness& harness, const Case& test_case);

// Whether an operand spans more than 2^31 bytes, so that a signed 32-bit offset would overflow.
bool is_giant(const Harness& harness, const Case& test_case);

}  // namespace ulpfuzz
