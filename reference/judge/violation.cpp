#include "reference/judge/violation.hpp"

#include "core/names.hpp"

namespace ulpfuzz {
namespace {

constexpr Spelling<Kind> kKinds[] = {
    {"wrong", Kind::wrong},
    {"spike", Kind::spike},
    {"nonfinite", Kind::nonfinite},
    {"nondeterministic", Kind::nondeterministic},
    {"batch-dependent", Kind::batch_dependent},
    {"memory", Kind::memory},
    {"crash", Kind::crash},
    {"hang", Kind::hang},
};
constexpr Spelling<Severity> kSeverities[] = {{"defect", Severity::defect}, {"hazard", Severity::hazard}};

}  // namespace

std::string_view name_of(Kind kind) { return spelling_of(kKinds, kind); }
std::string_view name_of(Severity severity) { return spelling_of(kSeverities, severity); }
Kind parse_kind(std::string_view text) { return parse_spelling(kKinds, "kind", text); }
Severity parse_severity(std::string_view text) { return parse_spelling(kSeverities, "severity", text); }

std::string plain_symptom(std::string symptom) {
  symptom = symptom.substr(0, symptom.find("-like-"));
  if (const std::size_t at = symptom.find(kAboveTypical); at != std::string::npos)
    symptom.replace(at, kAboveTypical.size(), "outside-budget");
  return symptom;
}

bool Violation::same_failure(const Violation& other) const {
  if (kind != other.kind || severity != other.severity) return false;
  if (!is_above_typical(*this) && !is_above_typical(other)) return symptom == other.symptom;
  // A weaker contract explains far more in a long sum than in a short one, so the guesses may differ.
  return plain_symptom(symptom) == plain_symptom(other.symptom);
}

}  // namespace ulpfuzz
