// An op of which only a float64 reference is known, so that its budget must be estimated.
#pragma once

#include <vector>

#include "reference/op/op.hpp"

namespace ulpfuzz {

// What a reference is called with. Tensors are in the op's order, and each is contiguous.
struct Arguments {
  std::vector<std::vector<double>> tensors;
  std::vector<double> attributes;
};

enum class Evaluation {
  given,  // on the case's own inputs
  altered,
  rounding_up,  // altered too
  rounding_down,
};

// Every member may be called from several threads at once.
class BlackBoxOp : public Op {
 public:
  using Op::Op;

  // Fills the outputs, and may spoil the inputs. False if the inputs are outside the reference's domain.
  virtual bool evaluate(const Case& test_case, Arguments& arguments, Evaluation how) const = 0;

  // The same, but throws where `evaluate` returns false. For evaluations that the case cannot be judged
  // without.
  virtual void evaluate_or_throw(const Case& test_case, Arguments& arguments, Evaluation how) const = 0;

  // The case cannot be tiled, because its budget comes from probing it whole.
  bool splits_along(const Case& /*test_case*/, std::size_t /*dim*/) const final { return false; }

  BudgetSource budget_source() const final {
    return has_own_budget() ? BudgetSource::author : BudgetSource::estimated;
  }
  virtual bool has_own_budget() const = 0;

  // Replaces the true results in the outputs by their allowed errors.
  virtual void apply_own_budget(const Case& test_case, Arguments& arguments) const = 0;

  virtual double budget_scale() const = 0;

  // The length of the sums behind one output.
  virtual Index terms_of(const Case& test_case, int operand) const = 0;
};

}  // namespace ulpfuzz
