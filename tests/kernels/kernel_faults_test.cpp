#include "kernels/runtime/cuda/kernel_faults.hpp"

#include <gmock/gmock.h>

#include <vector>

namespace ulpfuzz::test {
namespace {

// The codes that driver_types.h of CUDA 13.0 describes as a kernel's doing, and as lasting until the process
// ends.
TEST(KernelFaults, AreTheErrorsByWhichAKernelSpoilsItsContext) {
  std::vector<int> faults;
  for (int code = 0; code < 1000; ++code) {
    if (is_kernel_fault(code)) faults.push_back(code);
  }
  EXPECT_THAT(faults, testing::ElementsAre(700, 702, 710, 714, 715, 716, 717, 718, 719, 721));
}

}  // namespace
}  // namespace ulpfuzz::test
