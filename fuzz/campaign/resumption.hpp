// Whether a command goes on with an earlier run.
#pragma once

#include "fuzz/campaign/campaign.hpp"

namespace ulpfuzz {

// A hash of what was asked for; only a run with the same one is resumed. It covers the builds and libraries,
// so that findings do not outlive their kernel. It leaves out the machine, as a pre-empted job may get
// another.
std::string request_of(const CampaignSettings& settings);

// The folder's latest run of the same request if that is unfinished, or else a new, empty one.
Summary open_run(const CampaignSettings& settings, std::vector<std::string>& notices);

// In UTC, as 2030-01-31T23:59:59Z.
std::string time_now();

}  // namespace ulpfuzz
