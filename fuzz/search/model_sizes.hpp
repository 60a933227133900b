// The sizes of well-known public models. Kernels are specialised for them, and random draws seldom hit one.
#pragma once

#include "fuzz/check/subject.hpp"

namespace ulpfuzz {

// Those that suit this dim of the op and that the target's limits allow, the commonest first. The sizes that
// the limits themselves name are among them.
std::vector<Index> model_sizes(const Subject& subject, std::size_t dim);

}  // namespace ulpfuzz
