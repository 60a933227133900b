#pragma once

#include "ulpfuzz/call.hpp"

namespace ulpfuzz::api {

constexpr int kMeasuredComputeCapability = 90;

// Declares that products of `input` values may be summed on tensor cores.
//
// NVIDIA leaves that arithmetic unspecified. Hopper's figures are measured (Khattak and Mikaitis, arXiv
// 2512.07004); the terms per instruction are those of its shortest mma. Every other GPU is assumed to keep
// no bit beyond f32's own, in instructions of four terms.
inline void declare_tensor_cores(const Call& call, std::int32_t input, ulpfuzz_contract& contract) {
  const bool measured = call.compute_capability() == kMeasuredComputeCapability;
  if (input == ULPFUZZ_E4M3 || input == ULPFUZZ_E5M2) {
    contract.block_terms = measured ? 32 : 16;
    contract.block_fraction_bits = 13;
  } else {
    contract.block_terms = measured && input != ULPFUZZ_TF32 ? 8 : 4;
    contract.block_fraction_bits = measured ? 25 : 23;
  }
  if (input == ULPFUZZ_TF32) contract.input_format = ULPFUZZ_TF32;
}

}  // namespace ulpfuzz::api
