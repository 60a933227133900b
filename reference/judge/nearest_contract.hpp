// Tells undeclared arithmetic from other bugs, by judging a failed case again under slightly weaker
// contracts.
#pragma once

#include "reference/judge/judge.hpp"

namespace ulpfuzz {

// If one such contract would pass the case, says so in each defect's symptom and summary. They stay defects.
void name_nearest_contract(const Op& op, const Case& test_case, const Contract& declared,
                           const Tensors& inputs, const Tensors& outputs, std::vector<Violation>& violations);
void name_nearest_contract(const Tiling& tiling, const Contract& declared, const TileReader& inputs,
                           const TileReader& outputs, std::vector<Violation>& violations,
                           Screen* screen = nullptr);

}  // namespace ulpfuzz
