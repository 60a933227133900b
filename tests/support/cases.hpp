// Cases, and their tensors in host memory, for tests that play the target themselves.
#pragma once

#include <deque>

#include "check/harness.hpp"
#include "check/outcome.hpp"

namespace ulpfuzz::test {

Case parse_case(std::string_view text);

// "kind/severity/symptom" for each violation.
std::vector<std::string> labels(const std::vector<Violation>& violations);

// In this process.
Outcome check_here(std::string_view case_text, Effort effort = Effort::thorough);

// The first sound target of the op that runs on the CPU.
const Harness& cpu_harness_of(std::string_view op);

// Inputs hold the case's values; outputs begin as copies of them, or as zeros.
class HostRun {
 public:
  explicit HostRun(Case case_in);

  const TensorView& input(std::string_view name) const { return inputs[test_case.operand_number(name)]; }
  const TensorView& output(std::string_view name) const { return outputs[test_case.operand_number(name)]; }
  Judgement judged(const Contract& contract = {}) const;

  Case test_case;
  const Op& op;
  Tensors inputs;
  Tensors outputs;

 private:
  std::deque<std::vector<std::byte>> storage_;
};

}  // namespace ulpfuzz::test
