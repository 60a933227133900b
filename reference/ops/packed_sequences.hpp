// The offsets of sequences that lie end to end along attention's queries and keys: flash-attention's
// `cu_seqlens`. Without offsets of their own, the keys have the queries'.
#pragma once

#include "core/case.hpp"

namespace ulpfuzz::ops {

inline bool is_packed(const Case& test_case) { return !test_case.operand("cu_seqlens_q").omitted; }

// Throws InputError.
void validate_packing(const Case& test_case);

// Draws, from the case's seed, the offsets that it gives without a list.
void complete_packing(Case& test_case);

// Fits the dims to the packing, and forgets offsets that no longer fit the dims.
void repair_packing(Case& test_case);

}  // namespace ulpfuzz::ops
