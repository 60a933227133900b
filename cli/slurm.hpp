// The flags of `fuzz` that spread a campaign over a cluster.
#pragma once

#include "cli/commands.hpp"
#include "fuzz/cluster/job_array.hpp"

namespace ulpfuzz::cli {

struct SlurmFlags {
  Typed slurm;
  std::vector<std::string> sbatch;
  bool no_submit = false;
  Typed shard;

  Flags declare();

  // Throws InputError for flags that do not go together.
  void check(bool is_seed_chosen, bool resumes) const;

  std::optional<Index> shard_number() const;
};

// The caller sets the seed, seconds and lanes of `array`. The flags in `search` that the user gave are passed
// on to the shards.
int run_on_slurm(const CommonFlags& common, const SlurmFlags& flags, const Flags& search, JobArray array);

}  // namespace ulpfuzz::cli
