#include "fuzz/cluster/batch_script.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/files.hpp"
#include "core/names.hpp"

namespace ulpfuzz {
namespace {

// The margin is for loading libraries, and for a launch or a repro that is under way when the time is up.
constexpr double kTimeLimitFactor = 1.05;
constexpr double kTimeLimitMarginMinutes = 10;
constexpr int kWarningSeconds = 120;

constexpr int kCoresForGpuShard = 8;
constexpr int kCoresForCpuShard = 4;

// Where jobs are not bound to their cores, a search would count all of the node's.
constexpr const char* kLanesFromCores = R"(
lanes=$((${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE} / (SLURM_GPUS_ON_NODE > 1 ? SLURM_GPUS_ON_NODE : 1)))
lanes=$((lanes > 16 ? 16 : lanes < 1 ? 1 : lanes))
)";

// Slurm warns only this shell, and the shell hears a signal only while it waits.
constexpr const char* kSupervision = R"(
trap 'out_of_time=1; kill -TERM "$search"' USR1
trap 'kill -TERM "$search"' TERM
while wait "$search"; status=$?; kill -0 "$search" 2>/dev/null; do :; done

# A time limit that is shorter than the search is met by going on in another job.
if [[ ${out_of_time:-} ]] && ((${SLURM_RESTART_COUNT:-0} < 100)); then
  exec scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
# Findings do not fail the job. `ulpfuzz merge` gives the verdict.
exit $((status == 1 ? 0 : status))
)";

bool has_control_character(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; });
}

// sbatch takes the start of a long name for the whole.
bool may_mean(const std::string& name, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view each) { return each.starts_with(name); });
}

bool holds_more_options(const SbatchOption& option) {
  if (!option.value || may_mean(option.name, {"--comment", "--extra", "--job-name", "-J", "--export"}))
    return false;
  const std::size_t space = option.value->find(' ');
  return option.value->find(" -", space) != std::string::npos ||
         option.value->find('=', space) != std::string::npos;
}

// sbatch reads these lines itself, with quotes and backslashes but no expansion.
std::string directive_line(const SbatchOption& option) {
  std::string line = "#SBATCH " + option.name;
  if (!option.value) return line + "\n";
  if (option.name.starts_with("--")) line += '=';
  if (shell_word(*option.value) == *option.value) return line + *option.value + "\n";
  line += '"';
  for (const char letter : *option.value) {
    if (letter == '"' || letter == '\\') line += '\\';
    line += letter;
  }
  return line + "\"\n";
}

std::string log_pattern(const std::string& folder) {
  if (has_control_character(folder) || folder.find('\\') != std::string::npos) {
    throw InputError(fmt::format(
        "--out: Slurm cannot log to {}, which has a backslash or a control character", quoted_text(folder)));
  }
  std::string pattern;
  for (const char letter : folder) pattern.append(letter == '%' ? 2 : 1, letter);
  return pattern + "/shard-%a/slurm.log";
}

std::vector<SbatchOption> own_options(const JobArray& array, const std::vector<Index>& shards) {
  const int cores = array.lanes.value_or(array.needs_gpu ? kCoresForGpuShard : kCoresForCpuShard);
  std::vector<SbatchOption> options{
      {"--job-name", "ulpfuzz"},
      {"--array",
       ranges_text(shards) + (array.most_at_once > 0 ? fmt::format("%{}", array.most_at_once) : "")},
      {"--chdir", array.folder.string()},
      {"--output", log_pattern(array.folder.string())},
      {"--open-mode", "append"},
      {"--requeue"},
      {"--signal", fmt::format("B:USR1@{}", kWarningSeconds)},
      {"--nodes", "1"},
      {"--ntasks", "1"},
      {"--cpus-per-task", std::to_string(cores)}};
  if (array.seconds) {
    const Index minutes =
        std::llround(std::ceil(*array.seconds / 60 * kTimeLimitFactor + kTimeLimitMarginMinutes));
    options.push_back({"--time", fmt::format("{}:{:02}:00", minutes / 60, minutes % 60)});
  }
  const auto is_given = [&](std::string_view start) {
    return std::ranges::any_of(array.options,
                               [&](const SbatchOption& each) { return each.name.starts_with(start); });
  };
  if (array.needs_gpu && !is_given("--gres") && !is_given("--gpus") && !is_given("-G"))
    options.push_back({"--gres", "gpu:1"});
  // sbatch refuses the two together.
  if (is_given("--cpus-per-gpu"))
    std::erase_if(options, [](const SbatchOption& each) { return each.name == "--cpus-per-task"; });
  return options;
}

}  // namespace

SbatchOption parse_sbatch_option(std::string_view text) {
  text = trimmed(text);
  if (has_control_character(text)) throw InputError(quoted_text(text) + " holds a control character");

  const bool is_short = text.size() > 1 && text[0] == '-' && text[1] != '-';
  const std::string_view bare = text.substr(is_short ? 1 : text.starts_with("--") ? 2 : 0);
  const std::string_view name = bare.substr(0, is_short ? 1 : bare.find_first_of("= "));
  const auto is_in_name = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '-'; };
  if (name.empty() || name.front() == '-' || !std::ranges::all_of(name, is_in_name))
    throw InputError(quoted_text(text) + " is not an option of sbatch, such as partition=gpu");

  SbatchOption option{(name.size() == 1 ? "-" : "--") + std::string(name)};
  if (const std::string_view rest = bare.substr(name.size()); !rest.empty())
    option.value = trimmed(rest.substr(rest.starts_with('=') ? 1 : 0));
  if (option.value && option.value->empty()) throw InputError(quoted_text(text) + " has no value");
  if (text.find(" --") != std::string_view::npos || holds_more_options(option))
    throw InputError(quoted_text(text) + " is more than one option; repeat --sbatch for each");
  if (may_mean(option.name, {"--array", "-a", "--chdir", "-D", "--wrap", "--signal"}))
    throw InputError(fmt::format("ulpfuzz decides {} itself", option.name));
  return option;
}

std::string ranges_text(const std::vector<Index>& shards) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < shards.size(); first = ++last) {
    while (last + 1 < shards.size() && shards[last + 1] == shards[last] + 1) ++last;
    ranges.push_back(std::to_string(shards[first]) + (last > first ? fmt::format("-{}", shards[last]) : ""));
  }
  return fmt::format("{}", fmt::join(ranges, ","));
}

std::string batch_script(const JobArray& array, const std::vector<Index>& shards) {
  std::string script =
      "#!/bin/bash\n# Written by `ulpfuzz fuzz --slurm`. Of two lines for one option, the later counts.\n";
  for (const SbatchOption& option : own_options(array, shards)) script += directive_line(option);
  for (const SbatchOption& option : array.options) script += directive_line(option);

  script += array.lanes ? fmt::format("\nlanes={}\n", *array.lanes) : kLanesFromCores;
  for (const auto& [name, value] : array.variables)
    script += fmt::format("export {}={}\n", name, shell_word(value));
  script += fmt::format("cd {} || exit 3\n", shell_word(std::filesystem::current_path().string()));
  script += fmt::format("{} fuzz --shard \"$SLURM_ARRAY_TASK_ID\" --lanes \"$lanes\" --seed {} --out {}",
                        shell_word(array.program.string()), array.seed, shell_word(array.folder.string()));
  for (const std::string& argument : array.arguments) script += " " + shell_word(argument);
  return script + " &\nsearch=$!\n" + kSupervision;
}

}  // namespace ulpfuzz
