#include "cli/slurm.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "core/process.hpp"

namespace ulpfuzz::cli {
namespace {

constexpr Index kMostShards = 10'000;

// The script gives each shard the first three itself, and the others are for the submission alone.
constexpr std::string_view kNotForShards[] = {"--out",   "--seed",   "--lanes",    "--json",
                                              "--slurm", "--sbatch", "--no-submit"};

// Made from what the user gave, so that a new flag of `fuzz` reaches the shards with no edit here.
std::vector<std::string> shard_arguments(const CommonFlags& common, const std::vector<std::string>& targets) {
  std::vector<std::string> arguments;
  for (const auto& [name, text] : common.given) {
    if (std::ranges::count(kNotForShards, name) == 0) arguments.push_back(text ? name + "=" + *text : name);
  }
  arguments.insert(arguments.end(), targets.begin(), targets.end());
  return arguments;
}

// The variables that select Python go into the script, since it may be submitted from another shell or with
// --export=NONE. Links are not resolved, because a virtual environment's Python is a link.
std::map<std::string, std::string> python_variables() {
  std::map<std::string, std::string> variables;
  const std::string chosen = variable_named("ULPFUZZ_PYTHON");
  if (const auto python = find_program(chosen.empty() ? "python3" : chosen)) {
    variables["ULPFUZZ_PYTHON"] = python->string();
  } else if (!chosen.empty()) {
    variables["ULPFUZZ_PYTHON"] = chosen;
  }
  for (const char* name : {"PYTHONPATH", "PYTHONHOME", "PYENV_VERSION"}) {
    if (const std::string value = variable_named(name); !value.empty()) variables[name] = value;
  }
  return variables;
}

void print_submission(const CommonFlags& common, const Typed& known, const Submission& submission,
                      bool needs_gpu) {
  const bool submits = !submission.job.empty();  // empty with --no-submit, and with sbatch's test-only
  if (!submission.finished.empty())
    fmt::print("Finished, and not run again: shards {}.\n", ranges_text(submission.finished));
  if (!submission.queued.empty())
    fmt::print("Already in Slurm's queue: shards {}.\n", ranges_text(submission.queued));
  const std::string script = shell_word(submission.script.string());
  if (submission.shards.empty()) {
    fmt::print("Nothing was submitted.{}\n",
               submission.queued.empty() ? " For a new search, give another --seed or --out." : "");
  } else {
    fmt::print("{} shards {}, with {} GPU each and seeds from {}.\n",
               submits ? "Submitted job " + submission.job + ":" : "Wrote the script for",
               ranges_text(submission.shards), needs_gpu ? "a" : "no", submission.seed);
    fmt::print("  {}{}\n", submits ? "script  " : "submit  sbatch ", script);
    fmt::print("  logs    {}/shard-N/slurm.log\n", common.out);
  }
  const std::string out = shell_word(common.out.starts_with('-') ? "./" + common.out : common.out);
  fmt::print("  results {} merge {} --out {}{}{}\n", shell_word(common.program), out, out,
             known ? " --known " + shell_word(*known) : "", common.strict ? " --strict" : "");
}

}  // namespace

Flags SlurmFlags::declare() {
  const Reader read_counts = [this](const std::string& text) {
    const std::size_t mark = text.find('%');
    array.shards = integer_from(text.substr(0, mark), 1, kMostShards);
    if (mark != std::string::npos) array.most_at_once = integer_from(text.substr(mark + 1), 1, kMostShards);
  };
  return {{"--slurm", read_counts, "N", "Submit a Slurm job array of N shards; N%M runs M at a time"},
          {"--sbatch", &sbatch, "OPTION",
           "With --slurm: an option of sbatch, such as partition=gpu; may be repeated"},
          {"--no-submit", &no_submit, "", "With --slurm: only write the script"},
          {"--shard", count_between(shard, 0, kMostShards - 1), "N",
           "Be shard N of the campaign in --out, as each task of the array is"}};
}

void SlurmFlags::check(const CommonFlags& common, bool resumes) const {
  const bool slurm = common.has("--slurm");
  if (!slurm && (no_submit || !sbatch.empty()))
    throw InputError(fmt::format("{} needs --slurm", no_submit ? "--no-submit" : "--sbatch"));
  if (slurm && common.has("--shard"))
    throw InputError("--shard: with --slurm, each task gets its own number");
  if (slurm && !resumes)
    throw InputError("--no-resume: shards always resume; for a new search, give another --seed");
  if (common.has("--shard") && !common.has("--seed"))
    throw InputError("--shard needs --seed, the same for every shard");
}

int run_on_slurm(const CommonFlags& common, const SlurmFlags& flags, const CampaignSettings& settings,
                 const std::vector<std::string>& targets, const Typed& known) {
  JobArray array = flags.array;
  array.seed = settings.seed;
  if (settings.seconds < kNoTimeLimit) array.seconds = settings.seconds;
  if (common.has("--lanes")) array.lanes = settings.lanes;
  for (const std::string& text : flags.sbatch)
    array.options.push_back(within("--sbatch", [&] { return parse_sbatch_option(text); }));
  std::vector<std::string> notices;
  array.needs_gpu = targets_need_gpu(targets, notices);
  for (const std::string& notice : notices) fmt::print(stderr, "{}\n", notice);
  array.program = std::filesystem::read_symlink("/proc/self/exe");
  array.folder =
      (std::filesystem::weakly_canonical(std::filesystem::absolute(common.out)) / "").parent_path();
  array.arguments = shard_arguments(common, targets);
  array.variables = python_variables();

  const Submission submission = prepare_array(array, common.has("--seed"), !flags.no_submit);
  if (common.json) {
    const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
    fmt::print("{}", readable_text({{"cases", 0},
                                    {"findings", Json::array()},
                                    {"job", or_null(submission.job)},
                                    {"script", or_null(submission.script)},
                                    {"seed", submission.seed},
                                    {"needs_gpu", array.needs_gpu},
                                    {"shards", submission.shards},
                                    {"finished", submission.finished},
                                    {"queued", submission.queued}}));
  } else {
    print_submission(common, known, submission, array.needs_gpu);
  }
  if (submission.has_failed) throw EnvironmentError("a shard failed; see its slurm.log");
  return kExitClean;
}

}  // namespace ulpfuzz::cli
