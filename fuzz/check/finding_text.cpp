#include "fuzz/check/finding_text.hpp"

#include <fmt/format.h>

#include "core/files.hpp"
#include "core/quantity.hpp"
#include "core/recipe_catalog.hpp"
#include "fuzz/check/subject.hpp"

namespace ulpfuzz {
namespace {

constexpr std::size_t kLongestKernelName = 90;

std::string line(std::string_view label, std::string_view text) {
  return fmt::format("  {:<7} {}\n", label, text);
}

std::string describe_value(double value, DType dtype) {
  if (std::isnan(value)) return "NaN";
  return dtype == DType::f64 ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
}

std::string describe_ulp(double ulp) {
  return ulp >= 1000 && ulp < 1e12 ? with_commas(std::llround(ulp)) : fmt::format("{:.3g}", ulp);
}

std::string describe_operand(const Operand& operand, Access access) {
  std::string text = fmt::format("{} {}", name_of(operand.dtype), describe(operand.layout));
  if (!is_read(access)) return text;
  text += "; " + (operand.literal.empty() ? describe(operand.recipe)
                                          : counted(std::ssize(operand.literal), "listed value"));
  if (!operand.overrides.empty()) text += ", with " + counted(std::ssize(operand.overrides), "override");
  return text;
}

std::string describe_worst(const Violation& violation, const WorstElement& worst, DType dtype) {
  const std::string element = fmt::format("{}{} = {}", violation.operand, describe_coordinates(worst.at),
                                          describe_value(worst.got, dtype));
  const bool finite = std::isfinite(worst.got) && std::isfinite(worst.expected);
  if (worst.expected_text.empty()) {
    const char* other = violation.kind == Kind::batch_dependent ? "alone"
                        : violation.kind == Kind::memory        ? "with other poison"
                                                                : "in another run";
    return line("first",
                fmt::format("{}, but {} {}{}", element, describe_value(worst.expected, dtype), other,
                            finite ? fmt::format(" ({} ULP apart)", describe_ulp(worst.error_ulp)) : ""));
  }
  std::string values = line("worst", fmt::format("{}, true value {}", element,
                                                 std::isnan(worst.expected) ? "NaN" : worst.expected_text));
  if (!finite) return values;
  std::string error = fmt::format("{} ULP against a budget of {}", describe_ulp(worst.error_ulp),
                                  describe_ulp(worst.budget_ulp));
  if (violation.kind == Kind::spike) error += " and a spike threshold of " + describe_ulp(worst.spike_ulp);
  if (worst.exact_data) error += " (these data sum exactly in any order)";
  return values + line("error", error);
}

}  // namespace

std::string describe_case(const Case& item) {
  std::vector<std::string> settings;
  for (const auto& [name, value] : item.dims) settings.push_back(name + "=" + with_commas(value));
  for (const auto& [name, value] : item.attributes) settings.push_back(fmt::format("{}={}", name, value));
  std::string text = line("case", fmt::format("{} seed={}", fmt::join(settings, " "), item.seed));
  settings.clear();
  for (const auto& [name, value] : item.options) settings.push_back(fmt::format("{}={}", name, value));
  if (!settings.empty()) text += line("options", fmt::format("{}", fmt::join(settings, " ")));
  const Op& op = subject_named(item.target).op();
  for (int index = 0; index < op.operand_count(); ++index) {
    const Access access = op.access(item, index);
    if (access != Access::absent)
      text += line(item.operands[index].name, describe_operand(item.operands[index], access));
  }
  return text;
}

std::string describe_finding(const Finding& finding, std::string_view program) {
  const Violation& violation = finding.violation;
  std::string text = fmt::format("{}: {} ({}): {}\n", finding.item.target, name_of(violation.kind),
                                 name_of(violation.severity), violation.summary);
  text += describe_case(finding.item);
  if (violation.worst)
    text += describe_worst(violation, *violation.worst, finding.item.operand(violation.operand).dtype);
  if (violation.bad_elements > 0) {
    text +=
        line("bad", fmt::format("{} of {} of {}: {}", with_commas(violation.bad_elements),
                                counted(violation.elements, "element"), violation.operand, violation.where));
  }
  if (!finding.launches.empty()) {
    const std::string& name = finding.launches.front().kernel;
    text += line(
        "kernel",
        name.substr(0, kLongestKernelName) + (name.size() > kLongestKernelName ? "..." : "") +
            (finding.launches.size() > 1 ? fmt::format(", and {} more", finding.launches.size() - 1) : ""));
  }
  if (!finding.path.empty()) {
    const std::string path = finding.path.string();
    text += line("replay", fmt::format("{} replay {}", shell_word(program),
                                       shell_word(path.starts_with('-') ? "./" + path : path)));
  }
  return text;
}

std::string describe_accuracy(const Accuracy& accuracy) {
  return fmt::format(
      "{} checked, {} undecided; the largest error is {} ULP, and none uses over {:.3g}% of its budget",
      counted(accuracy.elements - accuracy.undecided, "element"), with_commas(accuracy.undecided),
      describe_ulp(accuracy.max_ulp), 100 * accuracy.budget_share);
}

}  // namespace ulpfuzz
