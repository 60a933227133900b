#include "report/bug.hpp"

#include <nlohmann/json.hpp>

#include "core/files.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

// Links are refused, because one could put any local file into a report that is then sent to others.
bool is_plain_file(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(fs::symlink_status(path, error));
}

}  // namespace

bool is_repro_folder(const fs::path& folder) {
  std::error_code error;
  return fs::exists(folder / "finding.json", error) && fs::exists(folder / "case.json", error);
}

const Json& stored_case(const Finding& finding) { return finding.stored->at("case"); }

Shrunk read_repro_folder(const fs::path& folder) {
  Shrunk shrunk{folder, read_finding(folder / "finding.json")};
  if (const fs::path file = folder / kReproDetailsFile; is_plain_file(file)) {
    shrunk.details = within(file.string(), [&] { return repro_details_from_json(read_json_file(file)); });
  }
  for (const char* name : {"repro.cu", "repro.cpp", "repro.py"}) {
    const fs::path file = folder / name;
    if (!is_plain_file(file)) continue;
    shrunk.program = name;
    shrunk.source = within(file.string(), [&] { return read_file(file, kLargestJsonFile); });
  }
  return shrunk;
}

std::vector<fs::path> copied_python_files(const fs::path& folder) {
  const fs::path modules = folder / kCopiedModules;
  std::vector<fs::path> files;
  std::error_code error;
  if (!fs::is_directory(fs::symlink_status(modules, error))) return files;
  // The iterator does not follow links to folders.
  for (fs::recursive_directory_iterator entry(modules, fs::directory_options::skip_permission_denied, error);
       !error && entry != fs::end(entry); entry.increment(error)) {
    if (entry->path().extension() == ".py" && is_plain_file(entry->path())) files.push_back(entry->path());
  }
  std::ranges::sort(files);
  return files;
}

Facts flat_facts(const Json& environment) {
  Facts facts;
  const auto add = [&](const std::string& name, const Json& value) {
    if (std::string text = value.is_string() ? text_from(value) : compact_text(value); !text.empty())
      facts.push_back({name, std::move(text)});
  };
  for (const auto& [name, value] : object_from(environment).items()) {
    if (!value.is_object()) add(name, value);
    if (!value.is_object()) continue;
    for (const auto& field : value.items()) add(name + "." + field.key(), field.value());
  }
  return facts;
}

void attach_repros(std::vector<Bug>& from, std::vector<Bug>& to) {
  // An older repro folder does not record the case that it was made from, so it goes to the first finding of
  // its group.
  std::map<std::string, Bug*> findings;
  for (Bug& bug : to) {
    if (!bug.found) continue;
    findings.try_emplace(bug.found->group(), &bug);
    findings.try_emplace(case_hash(stored_case(*bug.found)) + std::string(name_of(bug.found->violation.kind)),
                         &bug);
  }
  for (Bug& bug : from) {
    if (bug.found) continue;
    const auto& [folder, smallest, details, program, source] = *bug.shrunk;
    const auto finding = findings.find(
        details ? details->original_hash + std::string(name_of(smallest.violation.kind)) : smallest.group());
    if (finding == findings.end() || (!details && finding->second->shrunk)) continue;
    finding->second->shrunk = std::exchange(bug.shrunk, std::nullopt);
  }
  std::erase_if(from, [](const Bug& bug) { return !bug.found && !bug.shrunk; });
}

}  // namespace ulpfuzz
