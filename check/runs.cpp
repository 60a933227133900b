#include "check/runs.hpp"

#include "check/bit_comparison.hpp"

namespace ulpfuzz {
namespace {

class HeldRuns : public Runs {
 public:
  HeldRuns(const Op& op, const Case& test_case, Execution& execution, Arena& arena)
      : tiling_(op, test_case), execution_(execution), arena_(arena) {}

  const Contract& contract() const override { return execution_.contract(); }
  const Tiling& tiling() const override { return tiling_; }

  Report run(Poison poison, RunResult result) override {
    return {execution_.run(poison, result), arena_.find_stray_write(result)};
  }

  std::uint64_t hash(RunResult result) const override {
    return hash_outputs(tiling_.op(), tiling_.test_case(), arena_.outputs(result));
  }

  bool may_differ() const override { return true; }

  TileReader inputs() override {
    return [this](const Tile& tile) { return tile.cut(arena_.inputs()); };
  }

  TileReader outputs(RunResult result) override {
    return [this, result](const Tile& tile) { return tile.cut(arena_.outputs(result)); };
  }

 private:
  Tiling tiling_;
  Execution& execution_;
  Arena& arena_;
};

class SingleRun final : public HeldRuns {
 public:
  using HeldRuns::HeldRuns;

  Report run(Poison poison, RunResult result) override {
    return result == kFirstRun ? HeldRuns::run(poison, result) : Report{};
  }

  bool may_differ() const override { return false; }
};

class ResidentRuns final : public Runs {
 public:
  ResidentRuns(const Harness& harness, const Case& test_case, StreamContext& context, ResidentArena& arena,
               Index tile_bytes)
      : tiling_(harness.op(), test_case, tile_bytes), call_(harness, test_case, context), arena_(arena) {
    arena_.place(test_case, call_.placements(), call_.workspace_bytes());
  }

  const Contract& contract() const override { return call_.contract(); }
  const Tiling& tiling() const override { return tiling_; }

  Report run(Poison poison, RunResult result) override {
    arena_.prepare(poison);
    return {call_.run(arena_.device_addresses(), arena_.workspace()), arena_.collect(result)};
  }

  std::uint64_t hash(RunResult result) const override { return arena_.digest(result); }
  bool may_differ() const override { return hash(kFirstRun) != hash(kLaterRun); }

  TileReader inputs() override {
    return [this](const Tile& tile) { return arena_.inputs(blocks_of(tile)); };
  }

  TileReader outputs(RunResult result) override {
    return [this, result](const Tile& tile) { return arena_.outputs(blocks_of(tile), result); };
  }

 private:
  std::vector<ResidentArena::Block> blocks_of(const Tile& tile) const {
    const Op& op = tiling_.op();
    std::vector<ResidentArena::Block> blocks;
    for (int operand = 0; operand < op.operand_count(); ++operand)
      blocks.push_back({tile.origin(operand), op.geometry(tile.test_case(), operand).shape});
    return blocks;
  }

  Tiling tiling_;
  PreparedCall call_;
  ResidentArena& arena_;
};

}  // namespace

std::unique_ptr<Runs> held_runs(const Op& op, const Case& test_case, Execution& execution, Arena& arena) {
  return std::make_unique<HeldRuns>(op, test_case, execution, arena);
}

std::unique_ptr<Runs> single_run(const Op& op, const Case& test_case, Execution& execution, Arena& arena) {
  return std::make_unique<SingleRun>(op, test_case, execution, arena);
}

std::unique_ptr<Runs> resident_runs(const Harness& harness, const Case& test_case, StreamContext& context,
                                    ResidentArena& arena, Index tile_bytes) {
  return std::make_unique<ResidentRuns>(harness, test_case, context, arena, tile_bytes);
}

}  // namespace ulpfuzz
