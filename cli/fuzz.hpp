// What the commands that search have in common.
#pragma once

#include "cli/commands.hpp"
#include "fuzz/campaign/campaign.hpp"

namespace ulpfuzz::cli {

struct SearchFlags {
  std::vector<std::string> targets;
  Typed time;
  Typed runs;
  Typed seed;
  Typed lanes;

  Flags declare_search(CommonFlags& common, const std::string& default_time);
};

// Fills in every setting that these flags give, except the targets.
CampaignSettings read_settings(const CommonFlags& common, const SearchFlags& flags, double default_seconds);

}  // namespace ulpfuzz::cli
