#include "cli/verdict.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/quantity.hpp"
#include "fuzz/check/finding_text.hpp"
#include "fuzz/check/repro_source.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz::cli {
namespace {

Index count_defects(const std::vector<Finding>& findings) {
  return std::ranges::count(findings, Severity::defect,
                            [](const Finding& finding) { return finding.violation.severity; });
}

}  // namespace

double deadline_of(const CommonFlags& common) {
  return common.deadline ? within("--deadline", [&] { return parse_duration(*common.deadline); })
                         : kDefaultDeadline;
}

void print_finding(const CommonFlags& common, const Finding& finding) {
  if (common.json) return;
  fmt::print("{}\n", describe_finding(finding, common.program));
  static_cast<void>(std::fflush(stdout));
}

std::string count_findings(const std::vector<Finding>& findings) {
  const Index defects = count_defects(findings);
  return counted(defects, "defect") + ", " + counted(std::ssize(findings) - defects, "hazard");
}

bool checked_something(const Tally& tally) { return tally.cases > 0 && !tally.accuracy.all_undecided(); }

bool fails_the_run(const CommonFlags& common, const std::vector<Finding>& findings) {
  return common.strict ? !findings.empty() : count_defects(findings) > 0;
}

std::filesystem::path write_requested_repro(const CommonFlags& common, IsolatedChecker& checker,
                                            const std::vector<Finding>& findings) {
  if (!common.repro) return {};
  const auto shown =
      std::ranges::find_if(findings, [](const Finding& finding) { return has_repro(finding.violation); });
  try {
    if (shown == findings.end())
      throw UnsupportedCase("it needs a finding of kind wrong, spike or nonfinite");
    std::filesystem::path source = checker.write_repro(shown->item, shown->violation, *common.repro);
    if (!common.json)
      fmt::print("Wrote {}. It has not been compiled; its first line says how.\n", source.string());
    return source;
  } catch (const UnsupportedCase& error) {
    fmt::print(stderr, "No repro was written: {}.\n", error.what());
    return {};
  }
}

Json results_json(const Tally& tally, const std::vector<Finding>& findings,
                  const std::filesystem::path& repro) {
  Json json = to_json(tally);
  json["findings"] = Json::array();
  for (const Finding& finding : findings) json["findings"].push_back(summary_json(finding));
  if (!repro.empty()) json["repro"] = repro.string();
  return json;
}

}  // namespace ulpfuzz::cli
