// The statistics of one run's errors, from one pass of the fast reference over every element.
#pragma once

#include "bench/results/results.hpp"
#include "reference/op/op.hpp"

namespace ulpfuzz::bench {

// The figures do not depend on the number of threads. The count of undecided elements is left to the judge.
ErrorFigures measure_errors(const Op& op, const Case& test_case, const Contract& contract,
                            const Tensors& inputs, const Tensors& outputs);

}  // namespace ulpfuzz::bench
