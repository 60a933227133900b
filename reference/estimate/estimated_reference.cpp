#include "reference/estimate/estimated_reference.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "reference/estimate/estimated_budget.hpp"
#include "reference/estimate/unusual_inputs.hpp"
#include "reference/judge/group_verdict.hpp"
#include "reference/op/tie_breaking.hpp"

namespace ulpfuzz {
namespace {

// Caches the full probes of this thread's last failing case, which `name_nearest_contract` judges many times.
thread_local std::vector<std::shared_ptr<Sensitivity>> last_probed;

class EstimatedReference final : public FastReference<double>, public TieBreaking {
 public:
  EstimatedReference(const BlackBoxOp& op, const Case& test_case, const Tensors& inputs,
                     const Contract& contract)
      : contract_(contract), scale_(op.budget_scale()) {
    Arguments given = arguments_of(op, test_case, inputs);
    const DType stored = inputs[op.schema().main_operand()].dtype;
    Index longest_dim = 1;
    for (const auto& dim : test_case.dims) longest_dim = std::max(longest_dim, dim.value);
    Index longest = 1;
    for (int operand = 0; operand < op.operand_count(); ++operand) {
      const Index terms = is_written(op.access(test_case, operand)) ? op.terms_of(test_case, operand) : 1;
      longest = std::max(longest, terms);
      const double bias = contract.naive ? rounding_bias_of(op, test_case, given, contract, terms) : 0;
      budgets_.emplace_back(contract, SumFacts{terms, longest_dim, bias}, stored);
      is_whole_.push_back(holds_integers(test_case, operand));
    }
    flags_ = input_flags(op, given, contract);
    const ProbeSizes sizes = probe_sizes(contract, longest);
    if (!last_probed.empty() && !last_probed.front()->is_of(op, test_case, given)) last_probed.clear();
    for (const auto& earlier : last_probed) {
      if (earlier->sizes() == sizes) sensitivity_ = earlier;
    }
    if (sensitivity_) return;
    sensitivity_ = std::make_shared<Sensitivity>(op, test_case, std::move(given), sizes);
    if (op.has_own_budget()) {
      take_own_budget(op, test_case);
    } else {
      sensitivity_->probe_briefly();
      is_brief_ = true;
    }
  }

  void follow(const Tensors& outputs) override {
    if (is_brief_ && !all_pass(outputs)) {
      is_brief_ = false;
      sensitivity_->probe_further();
      last_probed.push_back(sensitivity_);
    }
    if (flags_ != 0) dependence_ = &sensitivity_->dependence_on(usual_inputs_below(contract_));
  }

  void expect_columns(int operand, Index first, Index count,
                      ExpectedColumns<double> elements) const override {
    const std::span<const double> truth = sensitivity_->truth(operand);
    const std::span<const Response> responses = sensitivity_->responses(operand);
    for (Index position = first; position < first + count; ++position) {
      Expected<double> element;
      const double value = truth[position];
      if (const Response& response = responses[position];
          is_whole_[operand] && own_budgets_.tensors.empty() &&
          response.scattered + response.coherent + response.underflow == 0 && !response.erratic) {
        element = {.value = value};  // no rounding of an input changes it
      } else if (own_budgets_.tensors.empty()) {
        element = budgets_[operand].expect(value, responses[position],
                                           sensitivity_->nearby_noise(operand, position));
      } else {
        const double allowed = own_budgets_.tensors[operand][position];
        element = std::isfinite(allowed)
                      ? within_budget(value, 0.0, allowed)
                      : within_budget(value, 0.0, 0.0, std::isfinite(value) ? kUnspecified : 0U);
      }
      element.budget *= scale_;
      element.spike *= scale_;
      element.typical *= scale_;
      if (dependence_ == nullptr || (*dependence_)[operand][position]) element.flags |= flags_;
      if (!std::isfinite(value)) element.flags |= kOutsideDomain | kMayBeNonfinite;
      elements.set(position - first, element);
    }
  }

  // There is no more precise value than the user's reference, so the infinite cost turns audits off.
  Precise exact(int operand, Index position) const override { return sensitivity_->truth(operand)[position]; }
  double exact_cost() const override { return HUGE_VAL; }

 private:
  void take_own_budget(const BlackBoxOp& op, const Case& test_case) {
    own_budgets_ = sensitivity_->given();
    for (int operand = 0; operand < op.operand_count(); ++operand)
      std::ranges::copy(sensitivity_->truth(operand), own_budgets_.tensors[operand].begin());
    op.apply_own_budget(test_case, own_budgets_);
  }

  bool all_pass(const Tensors& outputs) const {
    std::array<double, kGroupElements> got{};
    ExpectedBuffer<double> buffer;
    const ExpectedColumns<double> expected = buffer.room_for(kGroupElements);
    for (int operand = 0; operand < std::ssize(outputs); ++operand) {
      const Index size = std::ssize(sensitivity_->truth(operand));
      if (size == 0) continue;
      const ElementRule<double> rule(outputs[operand].dtype, contract_);
      for (Index first = 0; first < size; first += kGroupElements) {
        const Index count = std::min(kGroupElements, size - first);
        outputs[operand].read(first, std::span(got).first(count));
        expect_columns(operand, first, count, expected);
        // The flags for unusual inputs may be removed later. They are cleared here because `judge_group`
        // skips flagged elements.
        for (Index i = 0; i < count; ++i) {
          if (is_failure(rule.measure(got[i], expected[i]).verdict)) return false;
          expected.flags[i] &= ~Index{flags_};
        }
        if (is_failure(judge_group(rule, got.data(), expected, count))) return false;
      }
    }
    return true;
  }

  Contract contract_;
  double scale_;
  std::vector<EstimatedBudget> budgets_;  // by operand
  std::vector<bool> is_whole_;            // likewise
  unsigned flags_ = 0;                    // of the elements that depend on an unusual input
  const Sensitivity::Dependence* dependence_ = nullptr;
  std::shared_ptr<Sensitivity> sensitivity_;
  Arguments own_budgets_;  // empty unless the op has its own
  bool is_brief_ = false;
};

}  // namespace

Reference estimated_reference(const BlackBoxOp& op, const Case& test_case, const Tensors& inputs,
                              const Contract& contract) {
  return {.narrow = std::make_unique<EstimatedReference>(op, test_case, inputs, contract)};
}

}  // namespace ulpfuzz
