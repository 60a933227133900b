// The statistics of one run's errors, from one pass of the fast reference over every element.
#pragma once

#include "bench/results/results.hpp"
#include "reference/judge/screen.hpp"

namespace ulpfuzz::bench {

// The figures do not depend on the number of threads. The count of undecided elements is left to the judge.
// The screen measures each tile in which it finds no wrong element.
ErrorFigures measure_errors(const Op& op, const Case& test_case, const Contract& contract,
                            const Tensors& inputs, const Tensors& outputs, Screen* screen = nullptr);

}  // namespace ulpfuzz::bench
