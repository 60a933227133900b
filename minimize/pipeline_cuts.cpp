#include "minimize/pipeline_cuts.hpp"

namespace ulpfuzz {

std::vector<Cut> cuts_of(const Violation& violation) {
  if (!violation.stage) return {};
  const FaultyStage& stage = *violation.stage;
  Violation alone = violation;
  alone.symptom = stage.symptom;
  alone.stage.reset();
  std::vector<Cut> cuts{{stage.test_case, alone}};
  if (stage.with_real_inputs) cuts.push_back({*stage.with_real_inputs, alone});
  return cuts;
}

}  // namespace ulpfuzz
