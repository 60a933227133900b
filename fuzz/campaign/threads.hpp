// The threads of a campaign. Each runs in its seat until its work is done, or throws Interrupted.
#pragma once

#include "fuzz/campaign/campaign_state.hpp"

namespace ulpfuzz {

// Keeps one worker searching, and starts another whenever it dies. In searcher.cpp.
void keep_searching(CampaignState& campaign, int slot);

// Runs suspects alone, to confirm a failure or to find the case that killed a worker. In triage.cpp.
void keep_confirming(CampaignState& campaign, int slot);

// Minimises findings, within their share of the time. One serves all seats. In examiner.cpp.
void keep_minimizing(CampaignState& campaign);

Seat seat_numbered(const CampaignSettings& settings, int slot);

// How often a thread with nothing to do looks again.
constexpr double kIdleSeconds = 0.01;

}  // namespace ulpfuzz
