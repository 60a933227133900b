#include "check/runs.hpp"

#include "check/bit_comparison.hpp"
#include "check/residency.hpp"
#include "core/arrays/user_array.hpp"
#include "core/fill.hpp"
#include "core/quantity.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {
namespace {

// Smaller inputs are quicker to generate on the host than on the GPU.
constexpr Index kFewestElementsForGpu = Index{1} << 17;

class FinishedRuns final : public Runs {
 public:
  FinishedRuns(const Op& op, const Case& test_case, const Contract& contract, FinishedCall call)
      : tiling_(op, test_case), contract_(contract), call_(std::move(call)) {}

  const Contract& contract() const override { return contract_; }
  const Tiling& tiling() const override { return tiling_; }
  Report run(Poison /*poison*/, RunResult /*result*/) override { return call_.report; }
  bool can_run() const override { return false; }
  std::uint64_t hash(RunResult result) const override {
    return hash_outputs(tiling_.op(), tiling_.test_case(), result == kFirstRun ? call_.outputs : call_.rerun);
  }
  bool may_differ() const override { return !call_.rerun.empty(); }
  Tensors on_device() const override { return call_.on_device; }
  TileReader inputs() override { return call_.inputs.empty() ? nullptr : reader_of(call_.inputs); }
  TileReader outputs(RunResult result) override {
    return reader_of(result == kFirstRun ? call_.outputs : call_.rerun);
  }

 private:
  Tiling tiling_;
  Contract contract_;
  FinishedCall call_;
};

class OneRun final : public Runs {
 public:
  explicit OneRun(std::unique_ptr<Runs> runs)
      : runs_(std::move(runs)), report_(runs_->run(kNanPoison, kFirstRun)) {}

  const Contract& contract() const override { return runs_->contract(); }
  const Tiling& tiling() const override { return runs_->tiling(); }
  Report run(Poison /*poison*/, RunResult /*result*/) override { return report_; }
  bool can_run() const override { return false; }
  std::uint64_t hash(RunResult /*result*/) const override { return runs_->hash(kFirstRun); }
  bool may_differ() const override { return false; }
  ResidentArena* resident_arena() override { return runs_->resident_arena(); }
  TileReader inputs() override { return runs_->inputs(); }
  TileReader outputs(RunResult /*result*/) override { return runs_->outputs(kFirstRun); }

 private:
  std::unique_ptr<Runs> runs_;
  Report report_;
};

class ResidentRuns final : public Runs {
 public:
  ResidentRuns(const Harness& harness, const Case& test_case, StreamContext& context, ResidentArena& arena,
               Index tile_bytes)
      : tiling_(harness.op(), test_case, tile_bytes), call_(harness.call(test_case)), arena_(arena) {
    call_.prepare(context);
    arena_.place(test_case, call_.placements(), call_.workspace_bytes());
  }

  const Contract& contract() const override { return call_.contract(); }
  const Tiling& tiling() const override { return tiling_; }

  Report run(Poison poison, RunResult result) override {
    arena_.prepare(poison);
    auto [launches, fault] = call_.run(arena_.device_addresses(), arena_.workspace(), poison);
    return {std::move(launches), arena_.collect(result), std::move(fault)};
  }

  std::uint64_t hash(RunResult result) const override { return arena_.digest(result); }
  bool may_differ() const override { return hash(kFirstRun) != hash(kLaterRun); }

  ResidentArena* resident_arena() override { return &arena_; }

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
  TargetCall call_;
  ResidentArena& arena_;
};

}  // namespace

HostRuns::HostRuns(const Harness& harness, const Case& test_case, StreamContext& context, Arena& arena)
    : case_(test_case),
      tiling_(harness.op(), test_case),
      device_(harness.target().device),
      queue_(context.queue(device_)),
      arena_(arena),
      call_(harness.call(test_case)) {
  call_.prepare(context);
  // Such a case passes validation if it can be resident, but this caller needs its tensors on the host.
  if (const double bytes = held_host_bytes(harness, test_case);
      bytes > static_cast<double>(case_memory_limit()))
    throw UnsupportedCase("this needs its tensors in host memory, where they would take " +
                          describe_bytes(bytes));
  arena_.place(call_.placements(), call_.workspace_bytes());
}

void HostRuns::make_inputs() {
  given_.reset();
  arena_.be_lean_if_large(device_);
  write_inputs();
}

void HostRuns::take_inputs(const Tensors& given) {
  given_ = given;
  arena_.be_lean_if_large(device_);
  write_inputs();
}

void HostRuns::write_inputs() {
  const Tensors inputs = arena_.inputs();
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (!is_read(call_.placements()[index].access)) continue;
    const Operand& operand = case_.operands[index];
    if (given_) {
      copy_elements((*given_)[index], inputs[index]);
    } else if (!operand.file && !call_.placements()[index].scattered && !tiling_.op().has_derived_inputs() &&
               queue_.native_stream() != nullptr &&
               element_count(inputs[index].geometry.stored().shape) >= kFewestElementsForGpu) {
      arena_.generate_on_device(index, plan_fill(operand, case_.seed, inputs[index].geometry));
      fill_listed_values(operand, inputs[index]);
    } else {
      fill_operand(operand, case_.seed, inputs[index]);
    }
  }
  if (!given_) tiling_.op().derive_inputs(case_, inputs);
  arena_.scatter_inputs();
}

Runs::Report HostRuns::execute(Poison poison, RunResult result) {
  arena_.make_room_for(result);
  arena_.upload(poison);
  auto [launches, fault] =
      call_.run(arena_.device_addresses(), arena_.workspace(), poison, [&] { arena_.download(result); });
  arena_.gather_outputs(result);
  arena_.mend_inputs([&] { write_inputs(); });
  return {.launches = std::move(launches), .fault = std::move(fault)};
}

Runs::Report HostRuns::run(Poison poison, RunResult result) {
  Report report = execute(poison, result);
  report.stray_write = arena_.find_stray_write(result);
  return report;
}

void HostRuns::run_beside(GuardPage page) {
  const std::vector<std::byte*> addresses = arena_.upload_beside(page);
  if (addresses.empty()) return;
  Watchdog::on_this_thread().note_guard_page(page);
  call_.run(addresses, arena_.workspace(), kFinitePoison);
}

std::uint64_t HostRuns::hash(RunResult result) const {
  return hash_outputs(tiling_.op(), case_, arena_.outputs(result));
}

TileReader HostRuns::inputs() {
  return [this](const Tile& tile) { return tile.cut(arena_.inputs()); };
}

TileReader HostRuns::outputs(RunResult result) {
  return [this, result](const Tile& tile) { return tile.cut(arena_.outputs(result)); };
}

std::unique_ptr<Runs> one_run_of(std::unique_ptr<Runs> runs) {
  return std::make_unique<OneRun>(std::move(runs));
}

std::unique_ptr<Runs> finished_runs(const Op& op, const Case& test_case, const Contract& contract,
                                    FinishedCall call) {
  return std::make_unique<FinishedRuns>(op, test_case, contract, std::move(call));
}

std::unique_ptr<Runs> resident_runs(const Harness& harness, const Case& test_case, StreamContext& context,
                                    ResidentArena& arena, Index tile_bytes) {
  return std::make_unique<ResidentRuns>(harness, test_case, context, arena, tile_bytes);
}

}  // namespace ulpfuzz
