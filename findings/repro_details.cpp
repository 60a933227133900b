#include "findings/repro_details.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/random.hpp"

namespace ulpfuzz {

std::string case_hash(const Json& test_case) {
  return fmt::format("{:016x}", hash_text(compact_text(test_case)));
}

Json to_json(const ReproDetails& details) {
  Json probes = Json::object();
  for (const auto& [name, variants] : details.probes)
    probes[name] = {{"fails", variants.fails}, {"passes", variants.passes}};
  return {{"format", kFileFormat},
          {"explanation", details.explanation},
          {"factors", details.factors},
          {"probes", probes},
          {"verified", details.verified},
          {"status", details.status},
          {"passing_change", details.passing_change},
          {"found_at", details.found_at},
          {"original_hash", details.original_hash},
          {"profiles", {{"smallest", to_json(details.smallest)}, {"as_found", to_json(details.as_found)}}}};
}

ReproDetails repro_details_from_json(const Json& json) {
  check_file_format(json);
  std::map<std::string, ProbedVariants> probes;
  const Json stored = json.value("probes", Json::object());
  for (const auto& each : stored.items())
    probes[each.key()] = {each.value().at("fails"), each.value().at("passes")};
  return {.explanation = json.at("explanation"),
          .factors = json.at("factors"),
          .probes = std::move(probes),
          .verified = json.at("verified"),
          .status = json.at("status"),
          .passing_change = json.at("passing_change"),
          .smallest = profiled_from_json(json.at("profiles").at("smallest")),
          .found_at = json.at("found_at"),
          .as_found = profiled_from_json(json.at("profiles").at("as_found")),
          .original_hash = json.at("original_hash")};
}

}  // namespace ulpfuzz
