#include "check/moved_source.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "core/names.hpp"
#include "kernels/runtime/catalog.hpp"
#include "kernels/runtime/sources.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

// The folders that contain the file, innermost first, without the root.
std::vector<fs::path> folders_above(const fs::path& file) {
  std::vector<fs::path> folders;
  for (fs::path folder = file.parent_path(); folder.has_relative_path(); folder = folder.parent_path())
    folders.push_back(folder);
  return folders;
}

// Guesses where a file that does not record it was first saved, by looking for the same relative path above
// its source file.
fs::path folder_of_original(const fs::path& file, const fs::path& source) {
  std::error_code unreadable;
  for (const fs::path& project : folders_above(source)) {
    for (const fs::path& folder : folders_above(file)) {
      const fs::path original = project / file.lexically_relative(folder);
      if (fs::is_regular_file(original, unreadable)) return original.parent_path();
    }
  }
  return file.parent_path();
}

// True for a folder such as /tmp, where anyone could have put a file of the right name.
bool is_open_to_all(const fs::path& folder) {
  std::error_code unreadable;
  return (fs::status(folder, unreadable).permissions() & fs::perms::sticky_bit) != fs::perms::none;
}

// Finds the source file in a copied project. The project is the innermost folder that held both the finding
// and the source.
TargetSource source_in_copy(TargetSource source, const fs::path& file, const fs::path& saved_in) {
  const std::vector<fs::path> above_source = folders_above(source.file);
  const std::vector<fs::path> above_saved = folders_above(saved_in / file.filename());
  const auto project = std::ranges::find_first_of(above_saved, above_source);
  if (project == above_saved.end()) return source;

  // The copy is most likely as far above the finding as the project was. If not, the finding has moved too.
  std::vector<fs::path> copies = folders_above(file);
  if (const auto depth = project - above_saved.begin(); depth < std::ssize(copies))
    std::rotate(copies.begin(), copies.begin() + depth, copies.begin() + depth + 1);
  const fs::path inside = fs::path(source.file).lexically_relative(*project);
  const auto copy = std::ranges::find_if(copies, [&](const fs::path& folder) {
    std::error_code unreadable;
    return fs::is_regular_file(folder / inside, unreadable) &&
           (folder == *project || !is_open_to_all(folder));
  });
  if (copy == copies.end()) return source;

  source.file = *copy / inside;
  for (std::string& flag : source.flags) {
    const std::size_t at = (flag + "/").find(project->native() + "/");
    if (at != std::string::npos && at == flag.find('/')) flag.replace(at, project->native().size(), *copy);
  }
  return source;
}

}  // namespace

Json with_present_source(Json stored, const fs::path& file, const fs::path& saved_in) {
  // Whatever is malformed is left for `case_from_json` to report.
  if (!stored.is_object() || !stored.contains("source") || !stored.value("target", Json()).is_string())
    return stored;
  const std::string name = folded(text_from(stored["target"]));
  if (is_built_in_name(name)) return stored;
  const Json op = stored.value("op", Json());
  if (const Target* replacement = replacement_for(name, op.is_string() ? folded(text_from(op)) : "")) {
    stored.update({{"target", replacement->name}, {"source", to_json(replacement->source)}});
    return stored;
  }
  const TargetSource source = within("source", [&] { return source_from_json(stored["source"]); });
  std::error_code unreadable;
  const fs::path here = fs::canonical(fs::absolute(file).parent_path(), unreadable) / file.filename();
  if (unreadable || !fs::path(source.file).is_absolute()) return stored;
  stored["source"] = to_json(
      source_in_copy(source, here, saved_in.empty() ? folder_of_original(here, source.file) : saved_in));
  return stored;
}

}  // namespace ulpfuzz
