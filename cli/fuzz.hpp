// What the commands that search have in common.
#pragma once

#include "cli/commands.hpp"
#include "fuzz/campaign/campaign.hpp"

namespace ulpfuzz::cli {

struct SearchFlags {
  std::vector<std::string> targets;
  CampaignSettings typed;  // what the flags set directly

  Flags declare_search(CommonFlags& common, const std::string& default_time);

  // With the defaults of the flags that were not given, but still without the targets.
  CampaignSettings settings(const CommonFlags& common, double default_seconds) const;
};

}  // namespace ulpfuzz::cli
