// Which cases are resident: their tensors stay on the device, and are fetched and judged a tile at a time.
#pragma once

#include "check/harness.hpp"

namespace ulpfuzz {

class ScreenEngine;

// Which cases the screen takes. Tests set these, to hold it against the host on small cases.
struct Screening {
  double from_cost =
      1e6;  // of `host_judging_cost`; with 0, the screen is used even where the host is quicker
  std::optional<double> tile_bytes;      // by default a share of the device's memory
  const ScreenEngine* engine = nullptr;  // by default the GPU's, for its targets
  std::optional<DeviceKind> device;      // where it runs; by default the target's
};

struct Residency {
  DeviceKind device = DeviceKind::gpu;
  Index from_bytes = Index{2} << 20;
  Index tile_bytes = Index{32} << 20;
  Screening screening;

  bool applies(const Harness& harness, const Case& test_case) const;

  // The host memory that a check of the case needs, resident or not.
  double host_bytes(const Harness& harness, const Case& test_case) const;
};

// The host memory that a check needs if all of the case's tensors are held on the host.
double held_host_bytes(const Harness& harness, const Case& test_case);

// How many times sooner than `Harness::cost` says a passing case is expected to be judged: over 1 where the
// screen will take it. It is a model, so that a seed gives the same cases on every machine.
double screen_speed_up(const Harness& harness, const Case& test_case);

// Whether an operand spans more than 2^31 bytes, so that a signed 32-bit offset would overflow.
bool is_giant(const Harness& harness, const Case& test_case);

}  // namespace ulpfuzz
