#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "core/names.hpp"
#include "fuzz/check/subject.hpp"
#include "kernels/runtime/catalog.hpp"

namespace ulpfuzz::cli {
namespace {

std::vector<const Target*> listed_targets(const std::vector<std::string>& patterns) {
  std::vector<const Target*> targets;
  for (const std::string& pattern : patterns) {
    for (const Target* target : match_targets(pattern)) {
      if (std::ranges::count(targets, target) == 0) targets.push_back(target);
    }
  }
  if (!patterns.empty()) return targets;
  for (const ModuleStatus* module : all_modules()) {
    if (!module->problem.empty()) fmt::print(stderr, "No {} targets: {}.\n", module->family, module->problem);
    for (const Target& target : module->targets) targets.push_back(&target);
  }
  return targets;
}

std::string describe_option(const OptionSpec& option) {
  if (!option.choices.empty()) return fmt::format("{}", fmt::join(option.choices, "|"));
  return fmt::format("{} ({} to {})", option.spell(option.fallback), option.spell(option.low),
                     option.spell(option.high));
}

Json target_json(const Target& target) {
  const OpSchema& op = subject_named(target.name).op().schema();
  Json json{{"name", target.name},
            {"op", target.op},
            {"device", name_of(target.device)},
            {"summary", target.summary},
            {"planted", target.planted()},
            {"dtypes", target.dtypes},
            {"dims", names_in(op.dims)},
            {"operands", names_in(op.operands)},
            {"attributes", names_in(op.attributes)},
            {"options", names_in(target.options)}};
  return json;
}

void print_details(const Target& target) {
  const OpSchema& op = subject_named(target.name).op().schema();
  const auto print_row = [](std::string_view label, const auto& items, std::string_view separator,
                            auto describe_item) {
    std::vector<std::string> parts;
    for (const auto& item : items) parts.push_back(describe_item(item));
    if (!parts.empty()) fmt::print("  {:<11} {}\n", label, fmt::join(parts, separator));
  };
  const auto with_default = [](const auto& spec) { return fmt::format("{}={}", spec.name, spec.fallback); };
  fmt::print("{} ({}): {}\n  {:<11} {}: {}\n", target.name, name_of(target.device), target.summary, "op",
             op.name, op.summary);
  print_row("dims", op.dims, " ", with_default);
  print_row("operands", op.operands, " ", [](const OperandSpec& spec) {
    return fmt::format("{}[{}]{}", spec.name, fmt::join(spec.axes, ","), spec.optional ? "?" : "");
  });
  print_row("attributes", op.attributes, " ", with_default);
  print_row("dtypes", target.dtypes, " | ", [](const std::string& text) { return text; });
  print_row("options", target.options, "  ",
            [](const OptionSpec& option) { return option.name + "=" + describe_option(option); });
}

}  // namespace

int run_list(const CommonFlags& common, const std::vector<std::string>& patterns) {
  const std::vector<const Target*> targets = listed_targets(patterns);
  if (common.json) {
    Json json{{"targets", Json::array()}};
    for (const Target* target : targets) json["targets"].push_back(target_json(*target));
    fmt::print("{}", readable_text(json));
    return kExitClean;
  }
  for (const Target* target : targets) {
    if (patterns.empty()) {
      fmt::print("{:<36} {:<5} {}\n", target->name, name_of(target->device), target->summary);
    } else {
      print_details(*target);
    }
  }
  return kExitClean;
}

}  // namespace ulpfuzz::cli
