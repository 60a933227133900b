// Judges every element of every output against the op's reference.
#pragma once

#include <vector>

#include "reference/judge/screen.hpp"
#include "reference/judge/violation.hpp"

namespace ulpfuzz {

// A search checks many cases and confirms a finding later; `thorough` spends more on the one case.
enum class Effort { search, thorough };

struct Judgement {
  Accuracy accuracy;
  std::vector<Violation> violations;
};

// `inputs` are the tensors before the run, and `outputs` the same ones after it.
// Throws EnvironmentError if the fast reference disagrees with Boost.Multiprecision on an element that it
// audits.
Judgement judge(const Op& op, const Case& test_case, const Contract& contract, const Tensors& inputs,
                const Tensors& outputs, Effort effort);

// The same, with only one tile in host memory at a time. The host reads none that the screen passes.
Judgement judge(const Tiling& tiling, const Contract& contract, const TileReader& inputs,
                const TileReader& outputs, Effort effort, Screen* screen = nullptr);

// True if, under this contract, the element is still a defect or a spike, or is unspecified. Uses only the
// fast reference.
bool stays_unexplained(const Op& op, const Case& test_case, const Contract& contract, const Tensors& inputs,
                       const Tensors& outputs, int operand, const Axes& at);

}  // namespace ulpfuzz
