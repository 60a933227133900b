// Lets Python declare tensor cores by the same figures as C++ does.
#include "ulpfuzz/tensor_cores.hpp"

extern "C" void ulpfuzz_declare_tensor_cores(std::int32_t compute_capability, std::int32_t input,
                                             ulpfuzz_contract* contract) {
  const ulpfuzz_call call{.size = sizeof call, .compute_capability = compute_capability};
  ulpfuzz::api::declare_tensor_cores(ulpfuzz::api::Call(call), input, *contract);
}
