#include "cli/bench_jobs.hpp"

#include <fmt/core.h>

#include <map>
#include <regex>
#include <set>

#include "bench/timing/shapes.hpp"
#include "check/harness.hpp"
#include "check/recorded_calls.hpp"
#include "cli/measuring.hpp"
#include "cli/verdict.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz::cli {
namespace {

constexpr std::string_view kEveryOne = "all";

bool asks_for(const std::vector<std::string>& flags, std::string_view name) {
  return std::ranges::any_of(flags, [&](const std::string& flag) {
    return std::ranges::any_of(split(flag, ','), [&](const std::string& part) {
      return folded(part.substr(0, part.find('='))) == name;
    });
  });
}

bool is_case_path(const std::string& argument) {
  std::error_code unreadable;
  const std::string extension = folded(std::filesystem::path(argument).extension().string());
  return extension == ".json" || extension == ".jsonc" || std::filesystem::is_directory(argument, unreadable);
}

// Whether "f16,bf16" asks for rows of each, rather than giving each operand its dtype.
bool lists_dtypes(const std::string& flag, const std::vector<const Target*>& targets) {
  Signature dtypes;
  for (const std::string& name : split(flag, ',')) dtypes.push_back(parse_dtype(name));
  const auto takes_it = [&](const Target* target) {
    return std::ranges::count(harness_for(target->name).signatures(), dtypes) > 0;
  };
  return dtypes.size() > 1 && std::set(dtypes.begin(), dtypes.end()).size() == dtypes.size() &&
         std::ranges::none_of(targets, takes_it);
}

// Splits the lists in --dtype, so that each string returned is one variant to measure.
std::vector<std::string> asked_dtypes(const std::vector<const Target*>& targets, const JobFlags& flags) {
  if (asks_for(flags.dtypes, kEveryOne)) return flags.dtypes;
  std::vector<std::string> asked;
  for (const std::string& flag : flags.dtypes)
    std::ranges::move(lists_dtypes(flag, targets) ? split(flag, ',') : std::vector{flag},
                      std::back_inserter(asked));
  return asked;
}

// The default is f32 where the target has it, so that targets can be compared.
std::vector<std::string> dtypes_for(const Target& target, const std::vector<std::string>& asked) {
  if (asks_for(asked, kEveryOne)) return target.dtypes;
  if (!asked.empty()) return asked;
  return {std::ranges::count(target.dtypes, "f32") > 0 ? "f32" : target.dtypes.front()};
}

// The flags of one case, with the name of its shape.
using ShapedFlags = std::pair<std::string, CheckFlags>;

std::vector<ShapedFlags> shapes_for(const Harness& harness, const JobFlags& flags) {
  std::vector<ShapedFlags> chosen;
  if (!flags.shared.inputs.empty() && flags.shapes.empty() && flags.dims.empty())
    return {{"input", flags.shared}};
  const bool takes_all = (flags.shapes.empty() && flags.dims.empty()) || asks_for(flags.shapes, kEveryOne);
  for (const NamedShape& named : bench::shapes_of(harness.op())) {
    if (!takes_all && !asks_for(flags.shapes, named.name)) continue;
    const NamedShape shape = bench::within_limits(harness, named);
    CheckFlags& one = chosen.emplace_back(shape.name, flags.shared).second;
    for (const auto& [name, value] : shape.dims) one.dims.push_back(fmt::format("{}={}", name, value));
    for (const auto& [name, value] : shape.attributes) {
      if (!asks_for(flags.shared.attributes, name))
        one.attributes.push_back(fmt::format("{}={}", name, value));
    }
  }
  for (const std::string& dims : flags.dims) chosen.emplace_back("", flags.shared).second.dims = {dims};
  return chosen;
}

void refuse_bad_shapes(const std::vector<const Target*>& targets, const JobFlags& flags) {
  std::vector<std::string> known{std::string(kEveryOne)};
  for (const Target* target : targets) {
    for (const NamedShape& shape : bench::shapes_of(harness_for(target->name).op())) {
      if (std::ranges::count(known, shape.name) == 0) known.push_back(shape.name);
    }
  }
  if (std::ranges::any_of(flags.dims, [](const std::string& flag) { return split(flag, ',').empty(); }))
    throw InputError("--dims: the value is empty");
  for (const std::string& flag : flags.shapes) {
    if (split(flag, ',').empty()) throw InputError("--shape: the value is empty");
    for (const std::string& name : split(flag, ',')) find_name("shape", name, known);
  }
}

// A target that the flags do not fit is left out with a notice. It is an error if they fit no target.
std::vector<bench::Job> jobs_of_targets(const std::vector<std::string>& patterns, const JobFlags& flags) {
  const std::vector<const Target*> targets = targets_to_measure(patterns);
  refuse_bad_shapes(targets, flags);
  const std::vector<std::string> asked = within("--dtype", [&] { return asked_dtypes(targets, flags); });
  std::multimap<std::pair<std::string, int>, bench::Job> by_op_and_shape;
  std::vector<std::string> misfits;
  for (const Target* target : targets) {
    int position = 0;
    for (auto& [shape, one] : shapes_for(harness_for(target->name), flags)) {
      ++position;
      one.target = target->name;
      for (const std::string& dtype : dtypes_for(*target, asked)) {
        if (!asked.empty() || one.inputs.empty()) one.dtypes = {dtype};
        try {
          by_op_and_shape.emplace(std::pair(target->op, position), bench::Job{case_from_flags(one), shape});
        } catch (const InputError& error) {
          misfits.push_back(fmt::format("{}: {}", target->name, error.what()));
        }
      }
    }
    if (position == 0) misfits.push_back(target->name + ": its op has no such shape");
  }
  if (by_op_and_shape.empty()) throw InputError(misfits.at(0));
  if (!misfits.empty()) {
    fmt::print(stderr, "Leaving out {} that cannot be made, such as of {}.\n",
               counted(std::ssize(misfits), "case"), misfits.front());
  }
  std::vector<bench::Job> jobs;
  for (auto& [place, job] : by_op_and_shape) jobs.push_back(std::move(job));
  return jobs;
}

std::vector<bench::Job> jobs_of_files(const std::vector<std::string>& paths) {
  std::vector<bench::Job> jobs;
  for (CaseFile& case_file : read_inputs(paths).case_files) {
    if (harness_for(case_file.test_case.target).pipeline() == nullptr) {
      jobs.push_back({std::move(case_file.test_case), case_file.path.stem().string()});
    } else {
      fmt::print(stderr, "Leaving out {}: a pipeline is many calls.\n", case_file.path.string());
    }
  }
  return jobs;
}

std::vector<bench::Job> jobs_of_recording(const std::vector<std::string>& patterns, const std::string& file) {
  const std::vector<const Target*> targets = targets_to_measure(patterns);
  RecordedCases recorded = within("--from", [&] { return recorded_cases(file, targets); });
  for (const std::string& notice : recorded.notices) fmt::print(stderr, "{}.\n", notice);
  std::vector<bench::Job> jobs;
  for (Case& test_case : recorded.cases) jobs.push_back({std::move(test_case)});
  return jobs;
}

bool changes_cases(const JobFlags& flags) {
  const CheckFlags& shared = flags.shared;
  return shared.seed || std::ranges::any_of(std::array{&flags.shapes, &flags.dims, &flags.dtypes,
                                                       &shared.attributes, &shared.options, &shared.values,
                                                       &shared.layouts, &shared.omitted, &shared.inputs},
                                            [](const auto* given) { return !given->empty(); });
}

// The filter means what Google Benchmark's does: an extended expression, after a '-' for the other rows.
void keep_matching(std::vector<bench::Job>& jobs, const std::string& filter) try {
  if (filter.empty() || filter == kEveryOne) return;
  const bool excludes = filter.starts_with('-');
  const std::regex pattern(filter.substr(excludes ? 1 : 0), std::regex::extended);
  const std::string example = bench::unmeasured_row(jobs.front()).name;
  std::erase_if(jobs, [&](const bench::Job& job) {
    return std::regex_search(bench::unmeasured_row(job).name, pattern) == excludes;
  });
  if (jobs.empty())
    throw InputError(
        fmt::format("--filter: {} matches no row; names are like {}", quoted_text(filter), example));
} catch (const std::regex_error&) {
  throw InputError(fmt::format("--filter: {} is not a regular expression", quoted_text(filter)));
}

}  // namespace

std::vector<bench::Job> jobs_from_flags(const JobFlags& flags) {
  std::vector<std::string> patterns;
  std::vector<std::string> paths;
  for (const std::string& argument : flags.arguments)
    (is_case_path(argument) ? paths : patterns).push_back(argument);
  const bool only_files = patterns.empty() && !paths.empty();
  if (only_files && changes_cases(flags))
    throw InputError("a Case file is measured as it is; flags such as --dims and --dtype need a target");
  if (flags.recording && changes_cases(flags))
    throw InputError("--from: its calls are measured as they are, with no flag such as --dims or --dtype");

  std::vector<bench::Job> jobs;
  if (flags.recording) {
    jobs = jobs_of_recording(patterns, *flags.recording);
  } else if (!only_files) {
    jobs = jobs_of_targets(patterns, flags);
  }
  std::ranges::move(jobs_of_files(paths), std::back_inserter(jobs));
  if (jobs.empty()) throw InputError("none of these cases can be measured here");
  bench::make_names_unique(jobs);
  if (flags.filter) keep_matching(jobs, *flags.filter);
  if (!paths.empty() || !flags.shapes.empty() || !flags.dims.empty() || flags.filter || flags.recording ||
      !flags.shared.inputs.empty())
    return jobs;
  if (const Index dropped = bench::keep_quick_cpu_jobs(jobs); dropped > 0) {
    fmt::print(stderr, "Leaving out {} that would be slow on a CPU; --shape all keeps every one.\n",
               counted(dropped, "large case"));
  }
  return jobs;
}

}  // namespace ulpfuzz::cli
