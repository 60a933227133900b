// The hashes that pin the generator. A stored case keeps its input bits only while none of them changes.
#pragma once

#include "kernels/runtime/device.hpp"

namespace ulpfuzz::test {

void expect_golden_hashes(DeviceKind kind);

}  // namespace ulpfuzz::test
