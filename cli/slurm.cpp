#include "cli/slurm.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "core/process.hpp"

namespace ulpfuzz::cli {
namespace {

constexpr Index kMostShards = 10'000;

template <class Value>
const Value& typed_value(const Flags& flags, std::string_view name) {
  return *std::get<Value*>(std::ranges::find(flags, name, &Flag::name)->place);
}

// Made from the declarations, so that a new flag of `fuzz` reaches the shards with no edit here.
std::vector<std::string> shard_arguments(const Flags& search) {
  std::vector<std::string> arguments;
  for (const Flag& flag : search) {
    if (flag.name == "--out" || flag.name == "--seed" || flag.name == "--lanes" || flag.name == "targets")
      continue;
    const auto add = [&](const std::string& value) { arguments.push_back(flag.name + "=" + value); };
    if (const auto* is_set = std::get_if<bool*>(&flag.place)) {
      if (**is_set) arguments.push_back(flag.name);
    } else if (const auto* typed = std::get_if<Typed*>(&flag.place)) {
      if (**typed) add(***typed);
    } else if (const auto* list = std::get_if<std::vector<std::string>*>(&flag.place)) {
      std::ranges::for_each(**list, add);
    } else {
      add(*std::get<std::string*>(flag.place));
    }
  }
  std::ranges::copy(typed_value<std::vector<std::string>>(search, "targets"), std::back_inserter(arguments));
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

void print_submission(const CommonFlags& common, const Flags& search, const Submission& submission,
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
  const auto& known = typed_value<Typed>(search, "--known");
  fmt::print("  results {} merge {} --out {}{}{}\n", shell_word(common.program), out, out,
             known ? " --known " + shell_word(*known) : "", common.strict ? " --strict" : "");
}

}  // namespace

Flags SlurmFlags::declare() {
  return {{"--slurm", &slurm, "N", "Submit a Slurm job array of N shards; N%M runs M at a time"},
          {"--sbatch", &sbatch, "OPTION",
           "With --slurm: an option of sbatch, such as partition=gpu; may be repeated"},
          {"--no-submit", &no_submit, "", "With --slurm: only write the script"},
          {"--shard", &shard, "N", "Be shard N of the campaign in --out, as each task of the array is"}};
}

void SlurmFlags::check(bool is_seed_chosen, bool resumes) const {
  if (!slurm && (no_submit || !sbatch.empty()))
    throw InputError(fmt::format("{} needs --slurm", no_submit ? "--no-submit" : "--sbatch"));
  if (slurm && shard) throw InputError("--shard: with --slurm, each task gets its own number");
  if (slurm && !resumes)
    throw InputError("--no-resume: shards always resume; for a new search, give another --seed");
  if (shard && !is_seed_chosen) throw InputError("--shard needs --seed, the same for every shard");
}

std::optional<Index> SlurmFlags::shard_number() const {
  if (!shard) return std::nullopt;
  return within("--shard", [&] { return integer_from(*shard, 0, kMostShards - 1); });
}

int run_on_slurm(const CommonFlags& common, const SlurmFlags& flags, const Flags& search, JobArray array) {
  within("--slurm", [&] {
    const std::size_t mark = flags.slurm->find('%');
    array.shards = integer_from(flags.slurm->substr(0, mark), 1, kMostShards);
    if (mark != std::string::npos)
      array.most_at_once = integer_from(flags.slurm->substr(mark + 1), 1, kMostShards);
  });
  for (const std::string& text : flags.sbatch)
    array.options.push_back(within("--sbatch", [&] { return parse_sbatch_option(text); }));
  std::vector<std::string> notices;
  array.needs_gpu = targets_need_gpu(typed_value<std::vector<std::string>>(search, "targets"), notices);
  for (const std::string& notice : notices) fmt::print(stderr, "{}\n", notice);
  array.program = std::filesystem::read_symlink("/proc/self/exe");
  array.folder =
      (std::filesystem::weakly_canonical(std::filesystem::absolute(common.out)) / "").parent_path();
  array.arguments = shard_arguments(search);
  array.variables = python_variables();

  const Submission submission =
      prepare_array(array, typed_value<Typed>(search, "--seed").has_value(), !flags.no_submit);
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
    print_submission(common, search, submission, array.needs_gpu);
  }
  if (submission.has_failed) throw EnvironmentError("a shard failed; see its slurm.log");
  return kExitClean;
}

}  // namespace ulpfuzz::cli
