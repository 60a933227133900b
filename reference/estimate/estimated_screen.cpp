#include "reference/estimate/estimated_screen.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "reference/element_verdict.hpp"
#include "reference/estimate/estimated_budget.hpp"
#include "reference/free_choice.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kTrialTile = 4096;

// The full probes of this thread's last failing case. The search for a contract that would pass it asks again
// and again.
thread_local std::vector<std::shared_ptr<Sensitivity>> last_probed;

// What the inputs as a whole leave in doubt, since it is not known which of them an element depends on.
unsigned input_circumstances(const Op& op, const Arguments& given, const Contract& contract) {
  const DType narrowest = max_finite(contract.accumulator) < max_finite(contract.compute)
                              ? contract.accumulator
                              : contract.compute;
  const double huge = power_of_two((format_of(narrowest).max_exponent() + 1) / 4);
  const double large_exponent =
      contract.algorithm == Algorithm::unshifted_exp ? std::log(max_finite(narrowest)) / 2 : HUGE_VAL;
  unsigned circumstances = 0;
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    const Content content = op.schema().operands[operand].content;
    if (content == Content::labels) continue;
    for (const double value : given.tensors[operand]) {
      if (!std::isfinite(value)) {
        const bool is_mask = content == Content::logits && value < 0;
        circumstances |= is_mask ? 0U : kOutsideDomain;
      } else if (std::fabs(value) > huge) {
        circumstances |= kMayBeNonfinite | kAvoidableOverflow;
      } else if (std::fabs(value) > large_exponent) {
        circumstances |= kAvoidableOverflow;
      }
    }
  }
  // Beside huge numbers, overflow is the likelier cause.
  return (circumstances & kMayBeNonfinite) != 0 ? circumstances & ~kOutsideDomain : circumstances;
}

class EstimatedScreen final : public Screen<double>, public FreeChoice {
 public:
  EstimatedScreen(const BlackBoxOp& op, const Case& item, const Tensors& inputs, const Contract& contract)
      : contract_(contract), scale_(op.budget_scale()) {
    Index longest = 1;
    for (int operand = 0; operand < op.operand_count(); ++operand) {
      const Index terms = is_written(op.access(item, operand)) ? op.terms_of(item, operand) : 1;
      longest = std::max(longest, terms);
      budgets_.emplace_back(contract, terms, inputs.front().dtype);
    }
    Arguments given = arguments_of(op, item, inputs);
    circumstances_ = input_circumstances(op, given, contract);
    const ProbeSizes sizes = probe_sizes(contract, longest);
    if (!last_probed.empty() && !last_probed.front()->is_of(op, item, given)) last_probed.clear();
    for (const auto& earlier : last_probed) {
      if (earlier->sizes() == sizes) sensitivity_ = earlier;
    }
    if (sensitivity_) return;
    sensitivity_ = std::make_shared<Sensitivity>(op, item, std::move(given), sizes);
    if (op.has_own_budget()) {
      take_own_budget(op, item);
    } else {
      sensitivity_->probe_briefly();
      is_brief_ = true;
    }
  }

  void follow(const Tensors& outputs) override {
    if (!is_brief_ || all_pass(outputs)) return;
    is_brief_ = false;
    sensitivity_->probe_further();
    last_probed.push_back(sensitivity_);
  }

  void expect(int operand, Index first, std::span<Expected<double>> elements) const override {
    const std::span<const double> truth = sensitivity_->truth(operand);
    const std::span<const Response> responses = sensitivity_->responses(operand);
    for (Index position = first; Expected<double> & element : elements) {
      const double value = truth[position];
      if (own_budgets_.tensors.empty()) {
        element = budgets_[operand].expect(value, responses[position],
                                           sensitivity_->nearby_noise(operand, position));
      } else {
        const double allowed = own_budgets_.tensors[operand][position];
        element = std::isfinite(allowed)
                      ? Expected<double>{value, 0, allowed, allowed}
                      : Expected<double>{value, 0, 0, 0, std::isfinite(value) ? kUnspecified : 0U};
      }
      element.budget *= scale_;
      element.spike *= scale_;
      element.circumstances |=
          circumstances_ | (std::isfinite(value) ? 0U : kOutsideDomain | kMayBeNonfinite);
      ++position;
    }
  }

  // The reference is all the truth that there is, so an audit would tell nothing.
  Precise exact(int operand, Index position) const override { return sensitivity_->truth(operand)[position]; }
  double exact_cost() const override { return HUGE_VAL; }

 private:
  void take_own_budget(const BlackBoxOp& op, const Case& item) {
    own_budgets_ = sensitivity_->given();
    for (int operand = 0; operand < op.operand_count(); ++operand)
      std::ranges::copy(sensitivity_->truth(operand), own_budgets_.tensors[operand].begin());
    op.apply_own_budget(item, own_budgets_);
  }

  bool all_pass(const Tensors& outputs) const {
    std::vector<double> got;
    std::vector<Expected<double>> expected;
    for (int operand = 0; operand < std::ssize(outputs); ++operand) {
      const Index size = std::ssize(sensitivity_->truth(operand));
      if (size == 0) continue;
      const ElementRule<double> rule(outputs[operand].dtype, contract_);
      for (Index first = 0; first < size; first += kTrialTile) {
        got.resize(std::min(kTrialTile, size - first));
        expected.resize(got.size());
        outputs[operand].read(first, got);
        expect(operand, first, expected);
        for (std::size_t i = 0; i < got.size(); ++i) {
          if (is_failure(rule.measure(got[i], expected[i]).verdict)) return false;
        }
      }
    }
    return true;
  }

  Contract contract_;
  double scale_;
  std::vector<EstimatedBudget> budgets_;  // by operand
  unsigned circumstances_ = 0;
  std::shared_ptr<Sensitivity> sensitivity_;
  Arguments own_budgets_;  // empty unless the op has its own
  bool is_brief_ = false;
};

}  // namespace

Reference estimated_reference(const BlackBoxOp& op, const Case& item, const Tensors& inputs,
                              const Contract& contract) {
  return {.narrow = std::make_unique<EstimatedScreen>(op, item, inputs, contract)};
}

}  // namespace ulpfuzz
