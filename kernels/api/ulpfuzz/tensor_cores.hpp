#pragma once

#include "ulpfuzz/call.hpp"

namespace ulpfuzz::api {

// Volta to Blackwell.
constexpr bool has_published_tensor_cores(int compute_capability) {
  return compute_capability >= 70 && compute_capability < 130;
}

// Declares that products of `input` values may be summed on tensor cores.
//
// NVIDIA leaves that arithmetic unspecified. The figures were measured by Khattak and Mikaitis (arXiv
// 2512.07004) and for MMA-Sim (arXiv 2511.10909). Hopper and Blackwell sum twice as many 16-bit or TF32
// products at once, but they still run the shorter instructions of Ampere. Any other GPU is assumed to keep
// as few bits as the least of these.
inline void declare_tensor_cores(const Call& call, std::int32_t input, ulpfuzz_contract& contract) {
  const int capability =
      has_published_tensor_cores(call.compute_capability()) ? call.compute_capability() : 0;
  if (input == ULPFUZZ_E4M3 || input == ULPFUZZ_E5M2) {
    contract.block_terms = capability >= 90 ? 32 : 16;
    contract.block_fraction_bits = capability >= 100 ? 25 : 13;
  } else {
    contract.block_terms = capability >= 75 && input != ULPFUZZ_TF32 ? 8 : 4;
    contract.block_fraction_bits = capability >= 90 ? 25 : (capability >= 75 ? 24 : 23);
  }
  if (input == ULPFUZZ_TF32) contract.input_format = ULPFUZZ_TF32;
}

}  // namespace ulpfuzz::api
