// The screen of one run's result: it brings a tile to the device, has an engine judge it, and copies back the
// counts.
#pragma once

#include "check/residency.hpp"
#include "check/runs.hpp"
#include "check/screen/screen_engine.hpp"
#include "reference/judge/screen.hpp"

namespace ulpfuzz {

class TileScreen final : public Screen {
 public:
  // `memory` is on the queue's device.
  TileScreen(const ScreenEngine& engine, const Screening& rules, Index device_memory, Queue& queue,
             Buffer& memory, Runs& runs, RunResult result)
      : engine_(engine),
        rules_(rules),
        device_memory_(static_cast<double>(device_memory)),
        queue_(queue),
        memory_(memory),
        runs_(runs),
        result_(result) {}

  TileScreen(const TileScreen&) = delete;
  TileScreen& operator=(const TileScreen&) = delete;
  ~TileScreen() override;

  std::optional<double> memory_share(const Tile& tile, const Contract& contract) override;
  std::optional<Report> run(const Tile& tile, const Contract& contract, Sample sample) override;

 private:
  // Dense copies of a tile's tensors, side by side.
  struct Copies {
    Tensors inputs;
    Tensors outputs;  // only if they come from the host
    Index bytes;
  };

  double usual_bytes() const;
  Copies lay_out_copies(const Tile& tile, std::byte* start) const;
  void bring(const Tile& tile, Copies& copies, std::byte* start);

  const ScreenEngine& engine_;
  const Screening& rules_;
  double device_memory_;
  Queue& queue_;
  Buffer& memory_;
  Runs& runs_;
  RunResult result_;
  bool has_unusual_memory_ = false;  // which is not kept for the next case
};

// Null if there is none for this GPU.
const ScreenEngine* gpu_screen_engine();

// Null if the case is for the host alone: it is small, or the device has no engine.
const ScreenEngine* engine_for(const Screening& rules, const Harness& harness, const Case& test_case,
                               StreamContext& context);

}  // namespace ulpfuzz
