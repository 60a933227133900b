// An op that is many calls of other targets, as a pipeline is. This is all that the checker knows of one.
#pragma once

#include "check/outcome.hpp"
#include "kernels/runtime/target.hpp"

namespace ulpfuzz {

class Checker;

class CompositeOp : public Op {
 public:
  using Op::Op;

  virtual void set_default_values(Case& test_case) const = 0;

  // As `Harness::cost` and `Harness::refusal`, over all the calls.
  virtual double cost(const Case& test_case) const = 0;
  virtual std::optional<std::string> stage_refusal(const Case& test_case) const = 0;

  virtual Outcome check(const Case& test_case, Effort effort, Checker& checker) const = 0;

  // Records in a crash or a hang which stage was running. `call` counts from 1.
  virtual void name_stage(const Case& test_case, Index call, Violation& violation) const = 0;
};

// Null for an ordinary target. A composite one is recognised by having no `run` function.
inline const CompositeOp* composite_op_of(const Target& target) {
  return target.abi.run == nullptr ? static_cast<const CompositeOp*>(target.abi.self) : nullptr;
}

}  // namespace ulpfuzz
