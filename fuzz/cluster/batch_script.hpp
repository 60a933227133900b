// The script of a Slurm job array whose tasks are the shards of one campaign.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/portable.hpp"

namespace ulpfuzz {

struct SbatchOption {
  std::string name;  // with its dashes
  std::optional<std::string> value;
};

// One option: "partition=gpu", "--partition gpu", "-p gpu" or "exclusive". Throws InputError for anything
// else, and for an option that the array depends on.
SbatchOption parse_sbatch_option(std::string_view text);

struct JobArray {
  std::filesystem::path program;  // absolute, as is the folder
  std::filesystem::path folder;
  std::vector<std::string> arguments;  // of `fuzz`, but for --out, --seed, --shard and --lanes
  std::uint64_t seed = 0;
  Index shards = 1;
  Index most_at_once = 0;         // 0 for no limit
  std::optional<double> seconds;  // of each shard
  std::optional<int> lanes;
  bool needs_gpu = false;
  std::vector<SbatchOption> options;
  std::map<std::string, std::string> variables;  // set by the script, whatever Slurm passes on
};

// "0-3,7", from sorted numbers.
std::string ranges_text(const std::vector<Index>& shards);

// Throws InputError if Slurm cannot name the folder.
std::string batch_script(const JobArray& array, const std::vector<Index>& shards);

}  // namespace ulpfuzz
