// Submits the shards of a campaign to Slurm, leaving out those that have finished or are in its queue.
#pragma once

#include "findings/summary/summary.hpp"
#include "fuzz/cluster/batch_script.hpp"

namespace ulpfuzz {

struct Shard {
  std::filesystem::path folder;
  std::uint64_t seed;

  Shard(const std::filesystem::path& campaign, std::uint64_t first_seed, Index number);

  // The shard's finished run, if it has one. With `request`, only a run of that request counts.
  std::optional<Summary> finished_run(const std::optional<std::string>& request = {}) const;
};

// The arrays that a folder has had, as its slurm/array.json keeps them.
struct ArrayRecord {
  std::string latest;
  std::map<std::string, std::uint64_t> seeds;  // by request
};

void list_fields(auto&& field, ArrayRecord& it) {
  field.require({"request", "seeds"});
  field.write_only("format", kFileFormat);
  field("request", it.latest);
  field("seeds", it.seeds);
}

struct Submission {
  std::uint64_t seed = 0;
  std::vector<Index> finished;
  std::vector<Index> queued;     // or running, from an earlier command
  std::vector<Index> shards;     // the rest
  std::filesystem::path script;  // empty if there are none
  std::string job;               // empty if it was not submitted
  bool has_failed = false;       // sbatch waited for it, and a shard failed
};

// If the user chose no seed and the folder has had this command before, the earlier seed is used again.
Submission prepare_array(JobArray array, bool is_seed_chosen, bool submits);

// Whether any target runs on a GPU, though this machine may have none. Throws InputError for a wrong name.
bool targets_need_gpu(const std::vector<std::string>& patterns, std::vector<std::string>& notices);

}  // namespace ulpfuzz
