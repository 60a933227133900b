// The runs of one case, wherever their tensors are kept.
#pragma once

#include "check/harness.hpp"
#include "kernels/runtime/arena.hpp"
#include "kernels/runtime/resident_arena.hpp"
#include "reference/op/tiling.hpp"

namespace ulpfuzz {

class Runs {
 public:
  struct Report {
    std::vector<Launch> launches;
    std::optional<GuardViolation> stray_write;
    std::optional<MemoryFault> fault;
  };

  virtual ~Runs() = default;

  virtual const Contract& contract() const = 0;
  virtual const Tiling& tiling() const = 0;
  virtual Report run(Poison poison, RunResult result) = 0;

  // One more run, whose results are dropped. A stray read ends the process, or throws DeviceFault. Large
  // cases get none.
  virtual void run_beside(GuardPage /*page*/) {}

  // False if the runs happened elsewhere. `run` then only returns their report.
  virtual bool can_run() const { return true; }

  // Equal for equal outputs, where any NaN equals any other.
  virtual std::uint64_t hash(RunResult result) const = 0;

  // False if the two results are already known to be equal, so that comparing them can be skipped.
  virtual bool may_differ() const { return true; }

  // Null if the tensors are in host memory.
  virtual ResidentArena* resident_arena() { return nullptr; }

  // Empty unless the device, too, holds the inputs and the first run's outputs.
  virtual Tensors on_device() const { return {}; }

  // These readers accept any tile, and not only those of `tiling`.
  virtual TileReader inputs() = 0;
  virtual TileReader outputs(RunResult result) = 0;
};

// Runs that hold every tensor in host memory.
class HostRuns final : public Runs {
 public:
  HostRuns(const Harness& harness, const Case& test_case, StreamContext& context, Arena& arena);

  // Inputs come from the case's recipes, or from tensors of the same shapes and dtypes in any layout. Those
  // tensors must not change until the last run.
  void make_inputs();
  void take_inputs(const Tensors& given);

  // Like `run`, but does not look for stray writes.
  Report execute(Poison poison, RunResult result);

  const TargetCall& call() const { return call_; }
  const Contract& contract() const override { return call_.contract(); }
  const Tiling& tiling() const override { return tiling_; }
  Report run(Poison poison, RunResult result) override;
  void run_beside(GuardPage page) override;
  std::uint64_t hash(RunResult result) const override;
  TileReader inputs() override;
  TileReader outputs(RunResult result) override;

 private:
  void write_inputs();

  const Case& case_;
  Tiling tiling_;
  DeviceKind device_;
  Queue& queue_;
  Arena& arena_;
  TargetCall call_;
  std::optional<Tensors> given_;
};

std::unique_ptr<Runs> resident_runs(const Harness& harness, const Case& test_case, StreamContext& context,
                                    ResidentArena& arena, Index tile_bytes);

// Runs them once, and then stands for that finished call.
std::unique_ptr<Runs> one_run_of(std::unique_ptr<Runs> runs);

// The inputs and outputs of a call that has already been made.
struct FinishedCall {
  Tensors inputs;  // empty if the outputs are only to be compared with the rerun's
  Tensors outputs;
  Tensors rerun;  // the outputs of a second call, if there was one
  Runs::Report report;
  Tensors on_device;  // the same inputs and outputs in one list, if they are still there
};

std::unique_ptr<Runs> finished_runs(const Op& op, const Case& test_case, const Contract& contract,
                                    FinishedCall call);

}  // namespace ulpfuzz
