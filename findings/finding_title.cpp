#include "findings/finding_title.hpp"

#include <fmt/format.h>

#include "core/quantity.hpp"
#include "kernels/runtime/guard_page.hpp"

namespace ulpfuzz {
namespace {

const Case& failing_call(const Finding& finding) {
  return finding.violation.stage ? finding.violation.stage->test_case : finding.test_case;
}

DType output_dtype(const Finding& finding) {
  const std::vector<Operand>& operands = failing_call(finding).operands;
  const auto output = std::ranges::find(operands, finding.violation.operand, &Operand::name);
  return output != operands.end() ? output->dtype : DType::f64;
}

bool is_too_large(double value, DType dtype) {
  return !is_integer(dtype) && std::isfinite(value) && std::fabs(value) > max_finite(dtype);
}

std::string short_number(double value) {
  if (std::isinf(value)) return value > 0 ? "Inf" : "-Inf";
  return std::isnan(value) ? "NaN" : fmt::format("{:.4g}", value);
}

std::string describe_error(const Finding& finding, const WorstElement& worst) {
  const DType dtype = output_dtype(finding);
  const std::string& name = finding.violation.operand;
  const std::string place = name == "out" ? "" : " for " + name;
  if (const std::optional<double> share = relative_error(worst); share && *share < 1)
    return fmt::format("is {} off{}", describe_percent(*share), place);
  const bool is_tiny = !is_integer(dtype) && std::fabs(worst.expected) < min_subnormal(dtype) / 2;
  return fmt::format("gives {}{} where the result {}", short_number(worst.got), place,
                     is_too_large(worst.expected, dtype)
                         ? fmt::format("overflows {}", name_of(dtype))
                         : "is " + short_number(is_tiny ? 0 : worst.expected));
}

std::string describe_failure(const Finding& finding) {
  const Violation& violation = finding.violation;
  const std::string& summary = violation.summary;
  switch (violation.kind) {
    case Kind::nondeterministic: return "gives other bits from run to run";
    case Kind::batch_dependent: return "gives a row other bits when it is computed alone";
    case Kind::hang: return "does not return";
    case Kind::crash:
      if (const std::optional<GuardPage> page = guard_page_in(violation.symptom))
        return std::string(describe_stray_access(*page));
      return violation.symptom.ends_with("error") ? "fails with an error" : "crashes";
    case Kind::memory:
      if (summary.starts_with("it ")) return summary.substr(3, summary.find(',') - 3);
      if (violation.symptom.ends_with("unwritten"))
        return fmt::format("leaves part of {} unwritten", violation.operand);
      if (constexpr std::string_view kLeak = "the result "; summary.starts_with(kLeak))
        return summary.substr(kLeak.size());
      return "misuses memory";
    default: return violation.worst ? describe_error(finding, *violation.worst) : "gives a wrong result";
  }
}

}  // namespace

std::optional<double> relative_error(const WorstElement& worst) {
  constexpr double kLargestTellingShare = 1e6;
  double share = std::fabs(worst.got - worst.expected) / std::fabs(worst.expected);
  // The true value is stored as a double, which hides an error in the last bit of an f64.
  if (share == 0)
    share = worst.error_ulp * ulp_at(format_of(DType::f64), worst.expected) / std::fabs(worst.expected);
  return share < kLargestTellingShare ? std::optional(share) : std::nullopt;
}

std::string describe_percent(double share) {
  const double percent = 100 * share;
  if (percent >= 10) return with_commas(std::llround(percent)) + "%";
  return fmt::format("{:.2g}%", percent);
}

std::string title_of(const Finding& finding) {
  const Case& call = failing_call(finding);
  std::string title = call.target + " " + describe_failure(finding);
  if (!finding.earlier.empty()) title += " after earlier calls";
  if (!call.operands.empty()) title += fmt::format(", in {}", name_of(call.operands.front().dtype));
  std::vector<std::string> dims;
  for (const auto& [name, extent] : call.dims) {
    if (extent != 1) dims.push_back(name + "=" + with_commas(extent));
  }
  if (!dims.empty()) title += fmt::format(" at {}", fmt::join(dims, " "));
  return title + (finding.violation.stage ? ", as a stage of " + finding.test_case.target : "");
}

std::string describe_harm(const Violation& violation) {
  if (violation.is_unclassed || violation.kind > Kind::nondeterministic) return "";
  const char* impact = violation.impact == Impact::gross ? "gross" : "in the last bits";
  if (violation.kind == Kind::nondeterministic) return impact;
  return fmt::format("{}, on {} values", impact, name_of(violation.inputs));
}

std::string describe_verdict(const Finding& finding) {
  const Violation& violation = finding.violation;
  std::string summary = violation.summary;
  constexpr std::string_view kNumber = "is a number";
  if (const std::size_t at = summary.find(kNumber);
      at != std::string::npos && violation.worst &&
      is_too_large(violation.worst->expected, output_dtype(finding)))
    summary.replace(at, kNumber.size(), "overflows, and should be the Inf of its sign");
  const std::string harm = describe_harm(violation);
  return fmt::format("{} ({}): {}{}{}", name_of(violation.kind), name_of(violation.severity), summary,
                     finding.earlier.empty() ? "" : "; it keeps state between calls",
                     harm.empty() ? "" : "; " + harm);
}

// The bound of the GPU's tanh instruction is wider than the difference between the two forms of GELU.
bool is_worth_naming(std::string_view like, const Finding& finding) {
  const std::string& op = failing_call(finding).op;
  return !like.empty() && (like != "fast-math" || !(op.starts_with("gelu") || op.starts_with("geglu")));
}

}  // namespace ulpfuzz
