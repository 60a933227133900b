// Which stage of a pipeline is at fault.
#pragma once

#include <optional>

#include "core/case.hpp"
#include "core/launch.hpp"

namespace ulpfuzz {

// How far apart two runs from the same start leave the parameters.
struct Drift {
  Index steps = 0;
  std::string optimizer;
  std::string parameter;  // the one with the largest difference; empty if all ended with the same bits
  double difference = 0;
  double movement = 0;  // the furthest that training moved any element of any parameter
};

// The Violation that points to this is the one found in the stage, with the stage's target put in front of
// its symptom.
struct FaultyStage {
  Index step = 1;       // counts from 1
  std::string name;     // of the stage
  std::string symptom;  // as the stage's target shows it alone
  Case test_case;       // the stage's dims, dtypes, layouts, attributes and options, with plain recipes
  std::vector<Launch> launches;
  std::vector<Drift> drifts;  // if this is where two runs first diverge; the case's own optimizer is first

  // `test_case` with the inputs that the stage really got, if they are few. It comes with a thorough check's
  // outcome, and is not kept in a finding's file.
  std::optional<Case> with_real_inputs;
};

inline bool is_pipeline(const Case& test_case) { return test_case.op.starts_with("pipeline."); }

}  // namespace ulpfuzz
