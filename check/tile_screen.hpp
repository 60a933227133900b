// The screen of one run's result: it brings a tile to the device, has an engine judge it, and copies back the
// counts.
#pragma once

#include "check/residency.hpp"
#include "check/runs.hpp"
#include "check/screen/screen_engine.hpp"
#include "reference/judge/screen.hpp"

namespace ulpfuzz {

// The host judges a tile that would take more of the device's memory.
constexpr double kLargestTileShareOfDevice = 1.0 / 4;

// What a lane keeps from one screened case to the next.
struct ScreenMemory {
  Buffer device;
  Buffer staging;
};

// Null if the case is for the host alone: it is small, or the device has no engine. The arguments must
// outlive it.
std::unique_ptr<Screen> screen_for(const Screening& rules, const Harness& harness, Runs& runs,
                                   RunResult result, StreamContext& context, ScreenMemory& memory);

// Null if there is none for this GPU.
const ScreenEngine* gpu_screen_engine();

}  // namespace ulpfuzz
