#include "check/untraced.hpp"

#include <utility>

#include "reference/judge/nearest_contract.hpp"

namespace ulpfuzz {
namespace {

bool shows_a_defect(const Judgement& judgement) {
  return std::ranges::count(judgement.violations, Severity::defect, &Violation::severity) > 0;
}

}  // namespace

Judgement judge_untraced(const Target& target, const Contract& declared,
                         const std::function<Judgement(const Contract&)>& judged_by) {
  if (target.algorithm_signs.empty() || declared.algorithm == Algorithm::direct) return judged_by(declared);

  Contract direct = declared;
  direct.algorithm = Algorithm::direct;
  Judgement sharp = judged_by(direct);
  if (!shows_a_defect(sharp)) return sharp;
  if (Judgement wide = judged_by(declared); shows_a_defect(wide)) return wide;
  for (Violation& violation : sharp.violations) {
    if (std::exchange(violation.severity, Severity::hazard) == Severity::defect)
      violation.summary +=
          "; that is a defect unless Winograd's method or an FFT ran, which a replay with traced kernels "
          "tells";
  }
  return sharp;
}

Judgement judge_untraced(const Target& target, const Op& op, const Case& test_case, const Contract& declared,
                         const Tensors& inputs, const Tensors& outputs, Effort effort) {
  return judge_untraced(target, declared, [&](const Contract& contract) {
    Judgement judgement = judge(op, test_case, contract, inputs, outputs, effort);
    name_nearest_contract(op, test_case, contract, inputs, outputs, judgement.violations);
    return judgement;
  });
}

}  // namespace ulpfuzz
