#include "kernels/runtime/catalog.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "core/names.hpp"
#include "kernels/runtime/shared_library.hpp"
#include "kernels/runtime/sources.hpp"

namespace ulpfuzz {
namespace {

// Known even when they were not built, so that asking for one names what is missing.
constexpr std::pair<const char*, const char*> kOptionalFamilies[] = {
    {"cub", "the CUDA Toolkit"},  {"cublas", "the CUDA Toolkit"},       {"cublaslt", "the CUDA Toolkit"},
    {"cuda", "the CUDA Toolkit"}, {"planted.cuda", "the CUDA Toolkit"}, {"cudnn", "cuDNN"},
    {"openblas", "OpenBLAS"}};

using Modules = std::map<std::string, std::optional<ModuleStatus>>;

std::filesystem::path modules_folder() { return private_folder() / "targets"; }

std::map<std::string, std::function<void(ModuleStatus&)>>& made_families() {
  static std::map<std::string, std::function<void(ModuleStatus&)>> families;
  return families;
}

std::set<std::string>& unlisted_families() {
  static std::set<std::string> families;
  return families;
}

Modules discover() {
  Modules modules;
  for (const auto& [family, need] : kOptionalFamilies) {
    modules[family] = ModuleStatus{family, fmt::format("this build of ulpfuzz was made without {}", need)};
  }
  for (const auto& [family, make] : made_families()) modules[family] = std::nullopt;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(modules_folder(), error)) {
    if (entry.path().extension() == ".so") modules[entry.path().stem().string()] = std::nullopt;
  }
  if (error)
    throw EnvironmentError(fmt::format("cannot read {}: {}", modules_folder().string(), error.message()));
  return modules;
}

Modules& modules() {
  static Modules found = discover();
  return found;
}

ModuleStatus make(const std::string& family) {
  ModuleStatus module{family};
  made_families().at(family)(module);
  std::ranges::sort(module.targets, {}, &Target::name);
  if (module.targets.empty() && !module.left_out.empty()) module.problem = module.left_out.front().value;
  return module;
}

ModuleStatus load(const std::string& family) {
  try {
    ModuleStatus module{family, "", load_module(modules_folder() / (family + ".so"))};
    for (const Target& target : module.targets) {
      if (target.name.starts_with(family + ".") && target.name == folded(target.name)) continue;
      throw EnvironmentError(
          fmt::format("its target {} needs a name that begins '{}.', in lower case and with no '-'",
                      quoted_text(target.name), family));
    }
    std::ranges::sort(module.targets, {}, &Target::name);
    return module;
  } catch (const EnvironmentError& error) {
    return {family, error.what()};
  }
}

const ModuleStatus& loaded(const std::string& family) {
  static std::recursive_mutex mutex;  // making a family loads others
  const std::scoped_lock lock(mutex);
  std::optional<ModuleStatus>& module = modules().at(family);
  if (!module) module = made_families().contains(family) ? make(family) : load(family);
  return *module;
}

// The modules that could hold a name that begins with `start`.
std::vector<const ModuleStatus*> modules_for(std::string_view start) {
  std::vector<const ModuleStatus*> found;
  for (const auto& [family, module] : modules()) {
    const bool may_hold = !unlisted_families().contains(family) && (family + ".").starts_with(start);
    if (may_hold || start.starts_with(family + ".") || start == family) found.push_back(&loaded(family));
  }
  return found;
}

[[noreturn]] void refuse(std::string_view typed, const std::string& pattern) {
  refuse_other_file(typed);
  std::vector<const ModuleStatus*> candidates = all_modules();
  for (const std::string& family : unlisted_families()) {
    if (pattern.starts_with(family + ".")) candidates.push_back(&loaded(family));
  }
  std::vector<std::string> names;
  for (const Target* target : loaded_targets()) names.push_back(target->name);
  const std::size_t wildcard = pattern.find_first_of("*?");
  const auto asks_for = [&](const std::string& family) {
    return pattern.starts_with(family + ".") ||
           (wildcard > 0 && wildcard != std::string::npos && family.starts_with(pattern.substr(0, wildcard)));
  };
  for (const ModuleStatus* module : candidates) {
    if (!module->problem.empty() && asks_for(module->family)) {
      throw EnvironmentError(fmt::format("the {} targets are not available: {}; see `ulpfuzz doctor`",
                                         module->family, module->problem));
    }
    for (const auto& [name, why] : module->left_out) {
      if (name == pattern)
        throw EnvironmentError(fmt::format("{} is not available: {}; see `ulpfuzz doctor`", name, why));
    }
    for (const Target& target : module->targets) names.push_back(target.name);
  }
  throw InputError(std::string(unknown_name("target", typed, names).what()) +
                   " (`ulpfuzz list` shows them all)");
}

const Target& only_target_in(std::string_view typed) {
  std::vector<std::string> names;
  const std::vector<const Target*> targets = targets_in_file(typed);
  for (const Target* target : targets) {
    const std::string& name = names.emplace_back(target->name.substr(target->name.find('.') + 1));
    if (targets.size() == 1 || folded(typed).ends_with("::" + name)) return *target;
  }
  throw InputError(fmt::format("{} has several targets; name one, as FILE::NAME: {}", quoted_text(typed),
                               fmt::join(names, ", ")));
}

// Globs skip compiled targets unless they ask for them: those take seconds for a case, and would starve the
// others.
bool matches(const std::string& glob, const Target& target) {
  if (target.planted() && !glob.starts_with("planted")) return false;
  if (target.name.find(".compiled.") != std::string::npos && glob.find("compiled") == std::string::npos)
    return false;
  return fnmatch(glob.c_str(), target.name.c_str(), 0) == 0;
}

}  // namespace

FamilyRegistration::FamilyRegistration(const std::string& family, std::function<void(ModuleStatus&)> make,
                                       Listing listing) {
  made_families()[family] = std::move(make);
  if (listing == kOnlyIfNamed) unlisted_families().insert(family);
}

bool is_built_in_name(std::string_view target) {
  return std::ranges::any_of(modules(),
                             [&](const auto& module) { return target.starts_with(module.first + "."); });
}

std::vector<std::string> module_families() {
  std::vector<std::string> families;
  for (const auto& [family, module] : modules()) {
    if (!made_families().contains(family)) families.push_back(family);
  }
  return families;
}

std::span<const Target> targets_in(const std::string& family) {
  if (!modules().contains(family)) return {};
  return loaded(family).targets;
}

std::vector<const ModuleStatus*> all_modules() { return modules_for(""); }

const Target& find_target(std::string_view name) {
  if (names_a_file(name)) return only_target_in(name);
  const std::string wanted = folded(name);
  if (const Target* target = find_loaded_target(wanted)) return *target;
  for (const ModuleStatus* module : modules_for(wanted)) {
    const auto match = std::ranges::find(module->targets, wanted, &Target::name);
    if (match != module->targets.end()) return *match;
  }
  refuse(name, wanted);
}

std::vector<const Target*> match_targets(std::string_view name_or_glob) {
  if (names_a_file(name_or_glob)) return targets_in_file(name_or_glob);
  const bool has_set = name_or_glob.find('[') != std::string_view::npos;  // where '-' makes a range
  const std::string pattern = has_set ? std::string(name_or_glob) : folded(name_or_glob);
  std::vector<const Target*> found;
  for (const ModuleStatus* module : modules_for(pattern.substr(0, pattern.find_first_of("*?[")))) {
    for (const Target& target : module->targets) {
      if (matches(pattern, target)) found.push_back(&target);
    }
  }
  if (const Target* target = find_loaded_target(pattern)) found.push_back(target);
  if (found.empty()) refuse(name_or_glob, pattern);
  return found;
}

}  // namespace ulpfuzz
