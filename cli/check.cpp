#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "check/file_operands.hpp"
#include "check/given_outputs.hpp"
#include "cli/case_flags.hpp"
#include "cli/verdict.hpp"
#include "core/case_json.hpp"
#include "findings/finding_text.hpp"
#include "fuzz/search/selection.hpp"

namespace ulpfuzz::cli {
namespace {

// What is done to a file's values before they are used must never come as a surprise.
void print_file_notices(const Case& item, const std::string& name, const FileValues& file) {
  const Op& op = subject_named(item.target).op();
  const int operand = item.operand_number(name);
  const UserArray array(file, name);
  if (const DType dtype = item.operands[operand].dtype; array.element().dtype() != dtype)
    fmt::print(stderr, "Casting {} from {} to {}.\n", name, array.element().name(), name_of(dtype));
  const Axes used = unbroadcast_shape(op.geometry(item, operand).shape, item.operands[operand].layout);
  if (const Axes whole = shape_as_operand(op, operand, array); used != whole) {
    fmt::print(stderr, "Using only the leading {} of {}'s {}.\n", describe_coordinates(used), name,
               describe_coordinates(whole));
  }
}

InputError unsupported_case(const Case& item, const std::string& reason) {
  const bool has_files =
      std::ranges::any_of(item.operands, [](const Operand& each) { return each.file.has_value(); });
  return InputError(fmt::format(
      "{} does not support this case: {}{}", item.target, reason,
      has_files && reason.find("dtype") != std::string::npos ? "; --dtype casts a file's values" : ""));
}

int run_check(const CommonFlags& common, const CheckFlags& flags) {
  if (common.repro && !flags.outputs.empty())
    throw InputError("--repro needs a kernel to call, and with --output there is none");
  const Case item = case_from_flags(flags);
  GivenOutputs outputs = outputs_from_flags(flags);
  if (!outputs.empty()) pin_outputs(item, outputs);
  IsolatedChecker checker(deadline_of(common));
  if (find_stand_in(item.target) == nullptr) {
    for (const std::string& notice : select_targets({item.target}).notices)
      fmt::print(stderr, "{}\n", notice);
  }
  for (const Operand& operand : item.operands) {
    if (operand.file) print_file_notices(item, operand.name, *operand.file);
  }
  for (const auto& [name, file] : outputs) print_file_notices(item, name, file);

  const Outcome outcome =
      outputs.empty() ? checker.check(item) : checker.check_outputs(item, to_json(outputs));
  if (outcome.status == Status::unsupported) throw unsupported_case(item, outcome.reason);
  if (outcome.status == Status::out_of_memory) throw EnvironmentError("out of memory: " + outcome.reason);

  std::vector<Finding> findings;
  for (const Violation& violation : outcome.violations) {
    Finding& finding = findings.emplace_back(Finding{item, violation, outcome.launches});
    try {
      // Nothing could compute a given output again, so there is nothing to replay.
      if (outputs.empty()) save_finding(finding, std::filesystem::path(common.out) / "findings");
    } catch (const EnvironmentError& error) {
      fmt::print(stderr, "The finding was not saved: {}.\n", error.what());
    }
    print_finding(common, finding);
  }
  const std::filesystem::path repro = write_requested_repro(common, checker, findings);

  Tally tally;
  tally.add(outcome);
  if (common.json) {
    Json json = results_json(tally, findings, repro);
    json.update({{"case", to_json(item)}, {"kernels", to_json(outcome.launches)}});
    if (!outputs.empty()) json["outputs"] = to_json(outputs);
    fmt::print("{}", readable_text(json));
  } else {
    fmt::print("{}: {}\n{}", item.target, count_findings(findings),
               findings.empty() ? describe_case(item) : "");
    if (!outcome.has_defect()) fmt::print("{}.\n", describe_accuracy(outcome.accuracy));
  }
  if (fails_the_run(common, findings)) return kExitFindings;
  if (!checked_something(tally))
    throw InputError("nothing was checked: with these values, every element is undecided");
  if (!outputs.empty() && outcome.accuracy.elements == 0)
    throw InputError("nothing was checked: the output is empty");
  return kExitClean;
}

const CommandRegistration kCheckCommand({40, "check",
                                         "Check one case, given by flags or by your own tensors"},
                                        run_check);

}  // namespace
}  // namespace ulpfuzz::cli
