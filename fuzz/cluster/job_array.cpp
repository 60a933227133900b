#include "fuzz/cluster/job_array.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "core/files.hpp"
#include "core/names.hpp"
#include "core/process.hpp"
#include "core/quantity.hpp"
#include "core/random.hpp"
#include "findings/folder_lock.hpp"
#include "kernels/runtime/catalog.hpp"
#include "kernels/runtime/shared_library.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

// Slurm's own messages are passed on to the user.
ProgramRun ask_slurm(const Words& command) {
  if (!find_program(command.front())) {
    throw EnvironmentError(fmt::format(
        "{} was not found: run this where Slurm is installed, or only write the script with --no-submit",
        command.front()));
  }
  ProgramRun run = run_program(command);
  fmt::print(stderr, "{}", run.err);
  return run;
}

// Jobs are recognised by their working folder, which also finds a script that was submitted by hand.
std::set<std::string> tasks_in_queue(const JobArray& array) {
  Words command{"squeue",        "--noheader", "--all", "--array", fmt::format("--user={}", getuid()),
                "--format=%K %Z"};
  for (const auto& [name, value] : array.options) {
    if (value && (name == "--clusters" || name == "-M")) command.push_back("--clusters=" + *value);
  }
  const ProgramRun queue = ask_slurm(command);
  if (!queue.succeeded()) throw EnvironmentError("squeue failed, so nothing was submitted");
  std::set<std::string> tasks;
  for (const std::string& line : split(queue.out, '\n')) {
    const std::string task = line.substr(0, line.find(' '));
    if (task != "N/A" && trimmed(line.substr(task.size())) == trimmed(array.folder.string()))
      tasks.insert(task);
  }
  return tasks;
}

std::string arguments_hash(const JobArray& array) {
  std::string words;
  for (const std::string& argument : array.arguments) {
    const bool changes_only_verdict = argument == "--strict" || argument.starts_with("--known=");
    if (!changes_only_verdict) words += argument + '\0';
  }
  return fmt::format("{:016x}", hash_text(words));
}

ArrayRecord read_array_record(const fs::path& file) {
  if (std::error_code error; !fs::exists(file, error)) return {};
  return within(file.string(), [&] {
    const Json json = read_json_file(file);
    check_file_format(json);
    return record_from<ArrayRecord>(json);
  });
}

void submit_script(Submission& submission) {
  const ProgramRun answer = ask_slurm({"sbatch", "--parsable", submission.script});
  // A site's filter may print first. The last line is "JOB" or "JOB;CLUSTER".
  const std::vector<std::string> lines = split(answer.out, '\n');
  if (!lines.empty()) submission.job = lines.back().substr(0, lines.back().find_first_not_of("0123456789"));
  submission.has_failed = !answer.succeeded();
  if (submission.job.empty() && !answer.succeeded())
    throw EnvironmentError("sbatch refused " + submission.script.string() +
                           "; change its options with --sbatch");
}

}  // namespace

Shard::Shard(const fs::path& campaign, std::uint64_t first_seed, Index number)
    : folder(campaign / fmt::format("shard-{}", number)),
      seed((first_seed + number) & std::numeric_limits<Index>::max()) {}

std::optional<Summary> Shard::finished_run(const std::optional<std::string>& request) const {
  const std::string start = fmt::format("summary-{}", seed);
  for (const fs::path& file : summary_files(folder)) {
    if (!file.filename().string().starts_with(start)) continue;
    Summary run = read_summary(file);
    if (run.seed == seed && run.state == RunState::finished && run.request == request.value_or(run.request))
      return run;
  }
  return std::nullopt;
}

Submission prepare_array(JobArray array, bool is_seed_chosen, bool submits) {
  batch_script(array, {0});  // to refuse a bad folder before it is made
  const fs::path own_folder = array.folder / "slurm";
  const FolderLock lock(own_folder);
  const std::string request = arguments_hash(array);
  ArrayRecord record = read_array_record(own_folder / "array.json");
  const auto last = record.seeds.find(request);
  if (last != record.seeds.end() && !is_seed_chosen) array.seed = last->second;
  const bool is_repeat = last != record.seeds.end() && last->second == array.seed;

  const std::set<std::string> queue = submits ? tasks_in_queue(array) : std::set<std::string>();
  if (!queue.empty() && !(is_repeat && record.latest == request)) {
    throw InputError(fmt::format("--out: Slurm still has {} of another command for {}; wait, or use scancel",
                                 counted(std::ssize(queue), "shard"), array.folder.string()));
  }
  Submission submission{array.seed};
  for (Index number = 0; number < array.shards; ++number) {
    const Shard shard(array.folder, array.seed, number);
    const bool has_finished = shard.finished_run().has_value();
    if (has_finished && !is_repeat) {
      throw InputError(
          fmt::format("{} has finished the seed {} for an earlier command; choose another --seed or --out",
                      shard.folder.string(), shard.seed));
    }
    const bool is_queued = queue.contains(std::to_string(number));
    (has_finished ? submission.finished
     : is_queued  ? submission.queued
                  : submission.shards)
        .push_back(number);
  }
  if (submission.shards.empty()) return submission;

  // Slurm makes no folder for a log.
  for (const Index number : submission.shards)
    fs::create_directories(Shard(array.folder, array.seed, number).folder);
  submission.script = own_folder / "array.sbatch";
  write_file_atomically(submission.script, batch_script(array, submission.shards));
  // Shards are told apart by their seeds, so an earlier command with this one cannot be taken up again.
  std::erase_if(record.seeds, [&](const auto& each) { return each.second == array.seed; });
  record.seeds[request] = array.seed;
  record.latest = request;
  write_file_atomically(own_folder / "array.json", readable_text(FieldWriter::object_of(record)));
  if (submits) submit_script(submission);
  return submission;
}

bool targets_need_gpu(const std::vector<std::string>& patterns, std::vector<std::string>& notices) {
  if (patterns.empty()) return fs::exists(private_folder() / "cuda_device.so");
  bool needs_gpu = false;
  for (const std::string& pattern : patterns) {
    try {
      needs_gpu |= std::ranges::count(match_targets(pattern), DeviceKind::gpu, &Target::device) > 0;
    } catch (const EnvironmentError& error) {
      // A login node may lack the libraries that the compute nodes have.
      if (!fs::exists(private_folder() / "cuda_device.so") || folded(pattern).starts_with("openblas")) throw;
      notices.push_back(fmt::format("Here, {}. The shards will ask for a GPU and try.", error.what()));
      needs_gpu = true;
    }
  }
  return needs_gpu;
}

}  // namespace ulpfuzz
