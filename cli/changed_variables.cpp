#include "cli/changed_variables.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "check/environment.hpp"
#include "core/names.hpp"

namespace ulpfuzz::cli {

std::string describe_changed_variables(const std::filesystem::path& finding) {
  const Json json = read_json_file(finding);
  const Json::json_pointer place("/environment/variables");
  if (!json.contains(place) || !json.at(place).is_object()) return "";
  const std::vector<Setting<std::string>> now = math_variables();
  std::string text;
  for (const auto& recorded : json.at(place).items()) {
    if (!recorded.value().is_string()) continue;
    const std::string then = recorded.value();
    const auto current = std::ranges::find(now, recorded.key(), &Setting<std::string>::name);
    if (current != now.end() && current->value == then) continue;
    text += fmt::format("; it was found with {}, which is now {}", quoted_text(recorded.key() + "=" + then),
                        current != now.end() ? quoted_text(current->value) : "unset");
  }
  return text;
}

}  // namespace ulpfuzz::cli
