// The runs of one case, wherever their tensors are kept.
#pragma once

#include "check/execution.hpp"
#include "kernels/runtime/resident_arena.hpp"
#include "reference/op/tiling.hpp"

namespace ulpfuzz {

class Runs {
 public:
  struct Report {
    std::vector<Launch> launches;
    std::optional<GuardViolation> stray_write;
  };

  virtual ~Runs() = default;

  virtual const Contract& contract() const = 0;
  virtual const Tiling& tiling() const = 0;
  virtual Report run(Poison poison, RunResult result) = 0;

  // Equal for equal outputs, where any NaN equals any other.
  virtual std::uint64_t hash(RunResult result) const = 0;

  // False if the two results are known to be equal without a look at them.
  virtual bool may_differ() const = 0;

  // They take any tile, and not only those of `tiling`.
  virtual TileReader inputs() = 0;
  virtual TileReader outputs(RunResult result) = 0;
};

// With every tensor in host memory. The execution has its inputs.
std::unique_ptr<Runs> held_runs(const Op& op, const Case& test_case, Execution& execution, Arena& arena);

// Likewise, but the target is called only once, and every later run is taken to give the same result.
std::unique_ptr<Runs> single_run(const Op& op, const Case& test_case, Execution& execution, Arena& arena);

std::unique_ptr<Runs> resident_runs(const Harness& harness, const Case& test_case, StreamContext& context,
                                    ResidentArena& arena, Index tile_bytes);

}  // namespace ulpfuzz
