// A Pipeline is a network on the targets of one device. To the search and to a Case it is an op like any
// other, whose operands are the data and the parameters; the checker takes it apart into stages.
#pragma once

#include "check/composite_op.hpp"
#include "check/harness.hpp"
#include "fuzz/pipeline/network.hpp"
#include "reference/op/axis_formula.hpp"

namespace ulpfuzz {

// Where an operand of a stage comes from or goes to.
struct Wire {
  std::string tensor;  // empty if nowhere
  bool transposed = false;
};

// One call of a training step.
struct Stage {
  std::string name;
  const Harness* harness;
  Case test_case;           // with plain recipes
  std::vector<Wire> wires;  // for each operand
};

class Pipeline final : public CompositeOp {
 public:
  // The targets that a stage of an op may run on, the default first. Never empty.
  using Candidates = std::function<std::vector<const Harness*>(const std::string& op)>;

  // With `fixed`, each stage has only its default target, with that target's default options.
  Pipeline(const Network& network, const Candidates& candidates, bool fixed);

  const Network& network() const { return network_; }
  const std::vector<OptionSpec>& options() const { return options_; }
  std::vector<std::string> dtypes() const;
  std::string libraries() const;
  void set_default_values(Case& test_case) const override;

  // The forward stages, the backward ones, and an update of each parameter.
  std::vector<Stage> stages(const Case& test_case) const;

  // The same case with the optimizer that it does not use.
  Case with_other_optimizer(Case test_case) const;
  static const std::string& optimizer(const Case& test_case);

  double cost(const Case& test_case) const override;
  std::optional<std::string> stage_refusal(const Case& test_case) const override;

  // Trains twice from the same start. Each stage of the first run gets the checks of a single case, on the
  // inputs that it really got, and the second run is compared with it stage by stage. In pipeline_check.cpp.
  Outcome check(const Case& test_case, Effort effort, Checker& checker) const override;
  void name_stage(const Case& test_case, Index call, Violation& violation) const override;

  double work(const Case& test_case) const override;
  DType usual_dtype(DType main, int operand) const override;
  Reference reference(const Case& test_case, const Tensors& inputs, const Contract& contract) const override;

 private:
  // The choice of a target for one stage, or for all updates by one optimizer.
  struct Slot {
    std::string name;
    std::vector<const Harness*> candidates;
    std::size_t option = 0;  // the option that names the target; those up to `options_end` are passed to it
    std::size_t options_end = 0;
    std::vector<Setting<AxisFormula>> settings;
    std::vector<Wire> wires;
  };

  void validate_rules(const Case& test_case) const override;
  void repair_rules(Case& test_case) const override;
  Index derived_extent(const Case& test_case, std::string_view dim) const override;

  Slot& add_slot(const std::string& name, std::vector<const Harness*> candidates, bool fixed);
  void check_wires() const;
  Index evaluate(const AxisFormula& formula, const Case& test_case) const;
  const Harness& chosen(const Slot& slot, const Case& test_case) const;
  Stage begin_stage(const Slot& slot, const Case& test_case, DType dtype) const;
  Stage network_stage(const Slot& slot, const Case& test_case) const;
  Stage update_stage(const Slot& slot, const Case& test_case, int operand) const;
  std::span<const Slot> network_slots() const;

  const Network& network_;
  std::vector<OptionSpec> options_;
  std::vector<Slot> slots_;  // the network's stages, and then the optimizers
};

}  // namespace ulpfuzz
