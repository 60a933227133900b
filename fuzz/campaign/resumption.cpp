#include "fuzz/campaign/resumption.hpp"

#include <fmt/chrono.h>

#include <ctime>
#include <nlohmann/json.hpp>
#include <random>

#include "check/environment.hpp"
#include "core/case_json.hpp"
#include "core/random.hpp"
#include "findings/campaign_folder.hpp"
#include "fuzz/search/focus.hpp"
#include "kernels/runtime/shared_library.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

Summary new_run(const CampaignSettings& settings, const std::string& request) {
  std::random_device random;
  Summary run{.id = fmt::format("{:08x}{:08x}", random(), random()),
              .started = time_now(),
              .request = request,
              .seed = settings.seed};
  const Focus focus = parse_focus(settings.focus_dims, settings.focus_dtypes);
  for (const Target* target : settings.targets) {
    TargetSummary& entry =
        run.targets[target->name] = {.op = target->op,
                                     .named = std::ranges::count(settings.named, target) > 0,
                                     .environment = std::make_shared<const Json>(environment_json(*target))};
    const Harness& harness = harness_for(target->name);
    const Harness asked_for = focus.narrow(harness);
    for (const Signature& dtypes : asked_for.signatures())
      entry.coverage.declared.try_emplace(declared_name(harness, dtypes));
  }
  return run;
}

}  // namespace

std::string request_of(const CampaignSettings& settings) {
  std::set<std::string> facts{
      fmt::format("{} {} {} {}", version(), settings.seconds, settings.runs, settings.deadline)};
  for (const std::string& dims : settings.focus_dims) facts.insert("dims " + dims);
  for (const std::string& dtypes : settings.focus_dtypes) facts.insert("dtypes " + dtypes);
  for (const std::string& limit : settings.value_limits().describe()) facts.insert("values " + limit);
  for (const Case& start : settings.starts) facts.insert(compact_text(to_json(start)));
  if (!settings.guided) facts.insert("unguided");
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets a variable
  if (std::getenv("ULPFUZZ_MEMORY_LIMIT") != nullptr) facts.insert(std::to_string(MemoryMonitor::limit()));
  for (const Target* target : settings.targets)
    facts.insert(target->name + " " + environment_json(*target).at("libraries").get<std::string>());
  for (const auto& [name, value] : math_variables()) facts.insert(fmt::format("{}={}", name, value));
  std::error_code error;
  for (const fs::directory_entry& module : fs::directory_iterator(private_folder() / "targets", error)) {
    const auto changed =
        std::chrono::floor<std::chrono::seconds>(module.last_write_time(error).time_since_epoch());
    facts.insert(
        fmt::format("{} {} {}", module.path().filename().string(), module.file_size(error), changed.count()));
  }
  std::uint64_t hash = 0;
  for (const std::string& fact : facts) hash = hash_text(fact + "\n", hash);
  return fmt::format("{:016x}", hash);
}

std::string time_now() { return fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))); }

Summary open_run(const CampaignSettings& settings, std::vector<std::string>& notices) {
  const std::string request = request_of(settings);
  bool is_latest = true;
  for (const fs::path& file :
       settings.resumes ? latest_first(summary_files(settings.folder)) : std::vector<fs::path>()) {
    Summary run;
    try {
      run = read_summary(file);
    } catch (const InputError& error) {
      notices.push_back(fmt::format("Cannot resume from {}.", error.what()));
      continue;
    }
    if (!settings.any_seed && run.seed != settings.seed) continue;
    if (FolderLock::is_running(settings.folder, run.seed)) {
      notices.push_back(
          fmt::format("The run of seed {} is still going on in {}.", run.seed, settings.folder.string()));
      continue;
    }
    const bool has_targets = std::ranges::all_of(
        settings.targets, [&](const Target* each) { return run.targets.contains(each->name); });
    if (run.request == request && has_targets && run.targets.size() == settings.targets.size()) {
      if (run.state == RunState::finished) break;
      ++run.resumptions;
      return run;
    }
    if (std::exchange(is_latest, false) && run.state != RunState::finished) {
      notices.push_back(fmt::format(
          "The unfinished run of seed {} is not resumed: it had other targets, limits, builds or libraries.",
          run.seed));
    }
  }
  return new_run(settings, request);
}

}  // namespace ulpfuzz
