// What went wrong in one case.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/tensor.hpp"
#include "reference/judge/faulty_stage.hpp"

namespace ulpfuzz {

enum class Kind { wrong, spike, nonfinite, nondeterministic, batch_dependent, memory, crash, hang };
enum class Severity { defect, hazard };

std::string_view name_of(Kind kind);
std::string_view name_of(Severity severity);
Kind parse_kind(std::string_view text);
Severity parse_severity(std::string_view text);

struct WorstElement {
  Axes at;
  double got = 0;
  double expected = 0;        // the true value, or what the other run gave
  std::string expected_text;  // the true value to more digits than a double holds; empty between runs
  double allowed = 0;         // the largest absolute error that would have passed
  double error_ulp = 0;
  double budget_ulp = 0;
  double spike_ulp = 0;  // or the typical error, where the element failed only as one of a group
  bool exact_data = false;
};

struct Violation {
  Kind kind = Kind::wrong;
  Severity severity = Severity::defect;
  std::string symptom;  // one stable word; violations that share it, the kind and the severity are grouped
  std::string summary;  // one sentence
  std::string operand;
  std::optional<WorstElement> worst;
  Index bad_elements = 0;
  Index elements = 0;
  std::string where;
  std::shared_ptr<const FaultyStage> stage;  // only in a pipeline

  bool same_failure(const Violation& other) const;
};

// The symptom of an error that is inside the budget and yet wrong. Others are made by adding to it.
inline constexpr std::string_view kAboveTypical = "above-typical";

inline bool is_above_typical(const Violation& violation) {
  return violation.symptom.find(kAboveTypical) != std::string::npos;
}

// The symptom without its "-like-" guess at the cause, and with "above-typical" read as "outside-budget". The
// same bug can be above the typical error in a long sum, and outside the budget in a short one.
std::string plain_symptom(std::string symptom);

}  // namespace ulpfuzz
