// The threads of a campaign. Each runs until its work is done, or throws Interrupted.
#pragma once

#include "fuzz/campaign/campaign_state.hpp"

namespace ulpfuzz {

// Keeps one worker searching, and starts another whenever it dies.
void keep_searching(CampaignState& campaign, int slot, const std::stop_token& stop);

// Runs suspects alone, to confirm a failure or to find the case that killed a worker.
void keep_confirming(CampaignState& campaign, int slot, const std::stop_token& stop);

// Minimises findings, within their share of the time. One such thread serves all device slots.
void keep_minimizing(CampaignState& campaign, const std::stop_token& stop);

WorkerSettings worker_settings(const CampaignSettings& settings, int slot, const std::stop_token& stop);

// How often a thread with nothing to do looks again.
constexpr double kIdleSeconds = 0.01;

}  // namespace ulpfuzz
