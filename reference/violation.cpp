#include "reference/violation.hpp"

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

std::string by_either_test(std::string symptom) {
  if (const std::size_t at = symptom.find(kAboveTypical); at != std::string::npos)
    symptom.replace(at, kAboveTypical.size(), "outside-budget");
  return symptom;
}

bool Violation::same_failure(const Violation& other) const {
  return kind == other.kind && severity == other.severity &&
         by_either_test(symptom) == by_either_test(other.symptom);
}

}  // namespace ulpfuzz
