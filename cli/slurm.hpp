// The flags of `fuzz` that spread a campaign over a cluster.
#pragma once

#include "cli/commands.hpp"
#include "fuzz/campaign/campaign.hpp"
#include "fuzz/cluster/job_array.hpp"

namespace ulpfuzz::cli {

struct SlurmFlags {
  JobArray array;
  std::vector<std::string> sbatch;
  bool no_submit = false;
  Index shard = 0;

  Flags declare();

  // Throws InputError for flags that do not go together.
  void check(const CommonFlags& common, bool resumes) const;
};

// The flags of the search that the user gave are passed on to the shards.
int run_on_slurm(const CommonFlags& common, const SlurmFlags& flags, const CampaignSettings& settings,
                 const std::vector<std::string>& targets, const Typed& known);

}  // namespace ulpfuzz::cli
