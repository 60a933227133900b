// Which of CUDA's error codes mean that a kernel has faulted. They are given by number, since the headers of
// an older toolkit lack codes that a newer driver returns.
#pragma once

namespace ulpfuzz {

// Each of these spoils the context. So do errors 214, 220 and 226, which can mean failing hardware and are
// the machine's fault. Errors 701, 720 and 912 only refuse a launch, and the target that made it reports
// that.
constexpr bool is_kernel_fault(int cuda_error) {
  switch (cuda_error) {
    case 700:  // illegal address
    case 702:  // the display's watchdog ended the kernel
    case 710:  // device-side assert
    case 714:  // stack error
    case 715:  // illegal instruction
    case 716:  // misaligned address
    case 717:  // invalid address space
    case 718:  // invalid program counter
    case 719:  // any other exception, such as a trap
    case 721:  // tensor memory that the kernel did not free
      return true;
    default: return false;
  }
}

}  // namespace ulpfuzz
