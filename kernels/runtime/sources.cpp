#include "kernels/runtime/sources.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <cctype>
#include <list>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "core/names.hpp"
#include "kernels/runtime/catalog.hpp"
#include "kernels/runtime/stored_flags.hpp"
#include "kernels/runtime/supervisor_builds.hpp"

namespace ulpfuzz {
namespace {

constexpr std::size_t kLongestTargetName = 100;  // it is part of file names

struct LoadedFile {
  TargetSource source;
  std::vector<Target> targets;
  bool is_chosen;
};

struct Sources {
  std::map<std::string, SourceLoader> loaders;
  std::list<LoadedFile> files;
  std::vector<const Target*> replacements;
  std::vector<std::string> compiler_flags;
  std::recursive_mutex mutex;  // a loader may look a target up
};

Sources& sources() {
  static Sources all;
  return all;
}

const SourceLoader* loader_for(std::string_view file) {
  const auto found = sources().loaders.find(std::filesystem::path(file).extension().string());
  return found != sources().loaders.end() ? &found->second : nullptr;
}

std::pair<std::string_view, std::string_view> file_and_name(std::string_view typed) {
  const std::size_t joint = typed.rfind("::");
  if (joint == std::string_view::npos || loader_for(typed.substr(0, joint)) == nullptr) return {typed, {}};
  return {typed.substr(0, joint), typed.substr(joint + 2)};
}

std::string name_letters(std::string_view text) {
  std::string name = folded(text);
  for (char& letter : name) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && letter != '.') letter = '_';
  }
  return name;
}

// FAMILY.NAME. The family is the file's stem unless the name already has one. A name that would clash with a
// built-in family gets "user." in front.
std::string name_in_catalog(const std::string& given, const std::filesystem::path& file) {
  std::string name = name_letters(given);
  if (name.find('.') == std::string::npos) name = name_letters(file.stem().string()) + "." + name;
  if (name.starts_with('.') || is_built_in_name(name) || loader_for(name) != nullptr) name = "user." + name;
  if (loader_for(name) != nullptr) name += '_';
  if (name.size() > kLongestTargetName)
    throw InputError(
        fmt::format("the name {} is over {} letters long", quoted_text(name), kLongestTargetName));
  return name;
}

std::pair<const LoadedFile*, const Target*> loaded_named(std::string_view name) {
  for (const LoadedFile& file : sources().files) {
    const auto match = std::ranges::find(file.targets, name, &Target::name);
    if (match != file.targets.end()) return {&file, &*match};
  }
  return {};
}

std::string describe_source(const TargetSource& source) {
  return source.flags.empty() ? source.file
                              : fmt::format("{} with {}", source.file, fmt::join(source.flags, " "));
}

void give_names(LoadedFile& file) {
  for (Target& target : file.targets) {
    target.name = name_in_catalog(target.name, file.source.file);
    target.source = file.source;
    if (const LoadedFile* other = loaded_named(target.name).first) {
      throw InputError(fmt::format("{} is a target of both {} and {}; take one at a time, or rename it",
                                   target.name, describe_source(other->source),
                                   describe_source(file.source)));
    }
  }
  std::ranges::sort(file.targets, {}, &Target::name);
  if (const auto twin = std::ranges::adjacent_find(file.targets, {}, &Target::name);
      twin != file.targets.end())
    throw InputError(fmt::format("{} has two targets named {}", file.source.file, twin->name));
}

LoadedFile& load_file(TargetSource source) {
  const SourceLoader* load = loader_for(source.file);
  if (load == nullptr) throw InputError(quoted_text(source.file) + " is no kind of file that holds targets");
  std::error_code error;
  const bool is_there = std::filesystem::is_regular_file(source.file, error) || supervisor_has_built(source);
  const std::string typed = source.file;
  const std::filesystem::path whole = std::filesystem::absolute(source.file);
  std::error_code unreadable;
  const std::filesystem::path folder = std::filesystem::weakly_canonical(whole.parent_path(), unreadable);
  source.file = (unreadable ? whole.parent_path() : folder) / whole.filename();  // a link keeps its name
  if (const auto known = std::ranges::find(sources().files, source, &LoadedFile::source);
      known != sources().files.end())
    return *known;
  if (!is_there) {
    throw InputError(
        fmt::format("cannot read {}: {}", quoted_text(typed), error ? error.message() : "it is not a file"));
  }
  if (const Json text = describe_source(source); Json::parse(compact_text(text)) != text)
    throw InputError("a finding cannot name " + quoted_text(describe_source(source)) +
                     ", which is not UTF-8");
  LoadedFile file{source, (*load)(source), false};
  if (file.targets.empty()) throw InputError(source.file + " defines no target");
  give_names(file);
  return sources().files.emplace_back(std::move(file));
}

}  // namespace

SourceKindRegistration::SourceKindRegistration(const std::vector<std::string>& endings,
                                               const SourceLoader& load) {
  for (const std::string& ending : endings) sources().loaders[ending] = load;
}

bool names_a_file(std::string_view typed) { return loader_for(file_and_name(typed).first) != nullptr; }

void refuse_other_file(std::string_view typed) {
  const std::string_view file = typed.substr(0, typed.rfind("::"));
  std::error_code unreadable;
  if (!std::filesystem::is_regular_file(file, unreadable)) return;
  std::vector<std::string> endings;
  for (const auto& [ending, loader] : sources().loaders) endings.push_back(ending);
  throw InputError(fmt::format("{} is not a file of targets, whose name ends in one of {}", quoted_text(file),
                               fmt::join(endings, ", ")));
}

std::vector<const Target*> targets_in_file(std::string_view typed) {
  const auto [file, name] = file_and_name(typed);
  const std::scoped_lock lock(sources().mutex);
  const std::span<const Target> targets = choose_source({std::string(file), sources().compiler_flags});
  const std::string pattern = name.empty() ? "*" : folded(name);
  std::vector<const Target*> found;
  std::vector<std::string> names;
  for (const Target& target : targets) {
    names.push_back(target.name.substr(target.name.find('.') + 1));
    // A function's name also stands for the targets that are made from it, such as NAME.backward.
    for (const std::string& form : {pattern, "*." + pattern, "*." + pattern + ".*"}) {
      if (fnmatch(form.c_str(), target.name.c_str(), 0) != 0) continue;
      found.push_back(&target);
      break;
    }
  }
  if (found.empty())
    throw InputError(fmt::format("{}: {}", file, unknown_name("target", name, names).what()));
  return found;
}

std::span<const Target> choose_source(const TargetSource& source) {
  const std::scoped_lock lock(sources().mutex);
  LoadedFile& file = load_file(source);
  file.is_chosen = true;
  return file.targets;
}

void add_replacement(const TargetSource& source) {
  const std::scoped_lock lock(sources().mutex);
  for (const Target& target : choose_source(source)) {
    if (std::ranges::count(sources().replacements, &target) == 0) sources().replacements.push_back(&target);
  }
}

const Target* replacement_for(std::string_view name, std::string_view op) {
  const std::scoped_lock lock(sources().mutex);
  const std::vector<const Target*>& offered = sources().replacements;
  if (offered.empty()) return nullptr;
  // A file that is named like a built-in family has "user." before its name.
  const auto own_name = [](std::string_view whole) {
    if (whole.starts_with("user.") && std::ranges::count(whole, '.') > 1)
      whole.remove_prefix(whole.find('.') + 1);
    return whole.substr(whole.find('.') + 1);
  };
  const std::function<bool(const Target*)> rules[] = {
      [&](const Target* each) { return each->name == name; },
      [&](const Target* each) { return own_name(each->name) == own_name(name); },
      [&](const Target* each) { return each->op == op; }};
  for (const auto& fits : rules) {
    if (std::ranges::count_if(offered, fits) == 1) return *std::ranges::find_if(offered, fits);
  }
  std::vector<std::string> names;
  for (const Target* target : offered) names.push_back(target->name);
  throw InputError(fmt::format("--source has no one target to run in place of {}; it has {}", name,
                               fmt::join(names, ", ")));
}

const Target& target_of_source(std::string_view name, const TargetSource& source) {
  const std::scoped_lock lock(sources().mutex);
  const TargetSource amended{source.file, with_given_flags(source.flags, sources().compiler_flags)};
  const auto [file, known] = loaded_named(folded(name));
  if (known != nullptr && (file->is_chosen || file->source == source || file->source == amended))
    return *known;
  if (std::error_code error; !std::filesystem::exists(source.file, error) && !supervisor_has_built(source)) {
    throw InputError(fmt::format("{} comes from {}, which is not there; name its new place with --source",
                                 name, quoted_text(source.file)));
  }
  const std::vector<Target>& targets = load_file(amended).targets;
  const auto match = std::ranges::find(targets, folded(name), &Target::name);
  if (match != targets.end()) return *match;
  throw InputError(
      fmt::format("{}: {}", source.file, unknown_name("target", name, names_in(targets)).what()));
}

const Target* find_loaded_target(std::string_view name) {
  const std::scoped_lock lock(sources().mutex);
  return loaded_named(name).second;
}

std::vector<const Target*> loaded_targets() {
  const std::scoped_lock lock(sources().mutex);
  std::vector<const Target*> all;
  for (const LoadedFile& file : sources().files) {
    for (const Target& target : file.targets) all.push_back(&target);
  }
  return all;
}

void set_compiler_flags(std::vector<std::string> flags) { sources().compiler_flags = std::move(flags); }

const std::vector<std::string>& given_compiler_flags() { return sources().compiler_flags; }

}  // namespace ulpfuzz
