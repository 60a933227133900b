// The sizes of well-known public models. Kernels are specialised for them, and random draws seldom hit one.
#pragma once

#include "check/harness.hpp"
#include "core/random.hpp"

namespace ulpfuzz {

// Whether the dim counts the features of an attention head.
bool is_head_size(const OpSchema& op, const DimSpec& dim);

// One that models have.
Index draw_head_size(Random& random);

// Those that suit this dim of the op and that the target's limits allow, the commonest first. The sizes that
// the limits themselves name are among them.
std::vector<Index> model_sizes(const Harness& harness, std::size_t dim);

// The dims that a language model gives an op on matrices: a batch of tokens, and the commonest width. Empty
// for other ops.
std::vector<Index> model_shape(const OpSchema& op);

}  // namespace ulpfuzz
