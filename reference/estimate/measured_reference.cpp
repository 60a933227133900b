#include "reference/estimate/measured_reference.hpp"

#include <cmath>

#include "reference/judge/element_verdict.hpp"
#include "reference/op/tie_breaking.hpp"

namespace ulpfuzz {
namespace {

class MeasuredReference final : public FastReference<double>, public TieBreaking {
 public:
  MeasuredReference(MeasureOutputs measure, const Contract& contract)
      : measure_(std::move(measure)), contract_(contract) {}

  void follow(const Tensors& outputs) override {
    measured_ = measure_(outputs);
    dtypes_.clear();
    for (const TensorView& output : outputs) dtypes_.push_back(output.dtype);
  }

  void expect_columns(int operand, Index first, Index count,
                      ExpectedColumns<double> elements) const override {
    const MeasuredOutput& output = measured_.at(operand);
    const ElementRule<double> rule(dtypes_[operand], contract_);
    for (Index position = first; position < first + count; ++position) {
      const double value = output.truth[position];
      double typical = output.typical[position];
      unsigned flags = !output.is_excused.empty() && output.is_excused[position] != 0 ? kOutsideDomain : 0U;
      // Kernels differ on 0 / 0, and on a row that is all masked.
      if (std::isnan(value)) {
        flags |= kOutsideDomain;
      } else if (std::isinf(typical)) {
        flags |= kUnspecified;
      }
      if (!std::isfinite(value) || std::isinf(typical)) typical = 0;
      // The budget is no bound on honest errors, as there is none. It is where one element alone is wrong.
      const double gross =
          std::min(output.always_gross,
                   rule.gross_error(std::max(std::isfinite(value) ? std::fabs(value) : 0, output.scale)));
      const double budget = std::max(kWrongSpikes * kSpikeOverTypical * typical, gross);
      const double least = contract_.naive ? gross : 0;
      elements.set(position - first, {.value = value,
                                      .budget = budget,
                                      .spike = std::max(kSpikeOverTypical * typical, least),
                                      .typical = std::max(typical, least),
                                      .flags = flags});
    }
  }

  // There is no more precise value than the user's reference, so the infinite cost turns audits off.
  Precise exact(int operand, Index position) const override { return measured_.at(operand).truth[position]; }
  double exact_cost() const override { return HUGE_VAL; }

 private:
  MeasureOutputs measure_;
  Contract contract_;
  std::vector<MeasuredOutput> measured_;
  std::vector<DType> dtypes_;
};

}  // namespace

Reference measured_reference(MeasureOutputs measure, const Contract& contract) {
  return {.narrow = std::make_unique<MeasuredReference>(std::move(measure), contract)};
}

}  // namespace ulpfuzz
