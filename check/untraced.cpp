#include "check/untraced.hpp"

#include <utility>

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

}  // namespace ulpfuzz
