#include "check/tile_screen.hpp"

#include <filesystem>

#include "core/error.hpp"
#include "core/private_folder.hpp"
#include "kernels/runtime/shared_library.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {
namespace {

// Modelled nanoseconds: the launches and the copies of one tile, and one term of a sum that a single thread
// works through.
constexpr double kCostOfATile = 100e3;
constexpr double kCostOfASerialTerm = 250;
constexpr double kF64OperationsPerHostNanosecond = 6;

// Lanes judge side by side, and a case that runs alone has every core. This is between the two.
constexpr double kCoresOfAHostJudge = 4;

// Every lane may hold a tile of the usual size. One that cannot be cut may be larger.
constexpr double kUsualShareOfDevice = 1.0 / 64;
constexpr double kLargestUsualTile = 0x1p30;

// Pinning more would take longer than it saves a caller that comes only once.
constexpr Index kLargestPinnedCopy = Index{8} << 20;

// The tallies, and then the program's constants.
constexpr Index kHeaderBytes = 12288;
constexpr Index kConstantsAt = PlainCase::kMostOperands * aligned(sizeof(ScreenTally));

// A broadcast axis keeps only its first place.
TensorView without_repeats(TensorView view) {
  for (int axis = 0; axis < view.shape().rank(); ++axis) {
    if (view.geometry.strides[axis] == 0) view.geometry.shape[axis] = std::min<Index>(view.shape()[axis], 1);
  }
  return view;
}

class TileScreen final : public Screen {
 public:
  // `memory` is on the queue's device.
  TileScreen(const ScreenEngine& engine, const Screening& rules, Index device_memory, Queue& queue,
             ScreenMemory& memory, Runs& runs, RunResult result)
      : engine_(engine),
        rules_(rules),
        device_memory_(static_cast<double>(device_memory)),
        queue_(queue),
        memory_(memory),
        runs_(runs),
        result_(result) {}

  TileScreen(const TileScreen&) = delete;
  TileScreen& operator=(const TileScreen&) = delete;
  ~TileScreen() override {
    if (has_unusual_memory_) memory_.device = {};
  }

  std::optional<double> memory_share(const Tile& tile, const Contract& contract) override;
  std::optional<Report> run(const Tile& tile, const Contract& contract, Sample sample) override;
  std::optional<StretchErrors> measure(const Tile& tile, const Contract& contract, int operand,
                                       StretchBounds bounds) override;

 private:
  // Dense copies of a tile's tensors, side by side.
  struct Copies {
    Tensors inputs;
    Tensors outputs;  // only if they come from the host
    Index bytes;
  };

  struct Needs {
    ScreenPlan plan;
    Index bytes;  // of the copies and the tables
  };

  double usual_bytes() const {
    return rules_.tile_bytes.value_or(std::min(kLargestUsualTile, device_memory_ * kUsualShareOfDevice));
  }

  Copies lay_out_copies(const Tile& tile, std::byte* start) const;
  std::optional<Needs> needs_of(const Tile& tile, const Contract& contract) const;
  void bring(const Tile& tile, Copies& copies, std::byte* start);

  // adjust(job, spare) may change the job before it is launched, and use `spare_bytes` of the device's
  // memory. Returns when the job is done. Throws MemoryExhausted.
  void launch(const Tile& tile, const Contract& contract, Index spare_bytes,
              const std::function<void(ScreenJob&, std::byte*)>& adjust);

  template <class Entry>
  void fetch(std::span<Entry> to, const void* from) {
    queue_.copy(reinterpret_cast<std::byte*>(to.data()), static_cast<const std::byte*>(from),
                static_cast<Index>(to.size_bytes()));
    queue_.synchronize();
  }

  const ScreenEngine& engine_;
  const Screening& rules_;
  double device_memory_;
  Queue& queue_;
  ScreenMemory& memory_;
  Runs& runs_;
  RunResult result_;
  bool has_unusual_memory_ = false;  // which is not kept for the next case
};

// With no `start`, only the bytes and the shapes are right.
TileScreen::Copies TileScreen::lay_out_copies(const Tile& tile, std::byte* start) const {
  static std::byte unread;
  if (const Tensors there = runs_.on_device(); !there.empty()) {
    Copies none{tile.cut(there), tile.cut(there), 0};
    for (int operand = 0; operand < std::ssize(there); ++operand) {
      if (!is_written(runs_.tiling().op().access(tile.test_case(), operand))) none.outputs[operand] = {};
    }
    return none;
  }
  const Op& op = runs_.tiling().op();
  const Case& test_case = tile.test_case();
  const bool is_resident = runs_.resident_arena() != nullptr;
  const Tensors on_host = is_resident ? Tensors() : runs_.inputs()(tile);
  Copies copies{Tensors(test_case.operands.size()), Tensors(test_case.operands.size()), 0};
  const auto place = [&](TensorView view) {
    view.data = start != nullptr ? start + copies.bytes : &unread;
    copies.bytes += aligned(view.geometry.span() * size_of(view.dtype));
    return view;
  };
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    const Access access = op.access(test_case, operand);
    if (access == Access::absent) continue;
    const Geometry stored = op.geometry(test_case, operand);
    const TensorView dense{test_case.operands[operand].dtype, lay_out(stored.shape, {}), &unread};
    const Geometry& source = is_resident ? stored : on_host[operand].geometry;
    copies.inputs[operand] = is_read(access) ? place({dense.dtype, dense_like(stored.shape, source)}) : dense;
    if (is_written(access) && !is_resident) copies.outputs[operand] = place(dense);
  }
  return copies;
}

std::optional<TileScreen::Needs> TileScreen::needs_of(const Tile& tile, const Contract& contract) const {
  const Copies copies = lay_out_copies(tile, nullptr);
  if (needs_wide_reference(copies.inputs, contract) ||
      std::ranges::any_of(copies.inputs, is_quantized, &TensorView::dtype))
    return std::nullopt;
  const std::optional<ScreenProgram> program =
      runs_.tiling().op().screen(tile.test_case(), copies.inputs, contract);
  if (!program) return std::nullopt;
  const ScreenPlan plan = engine_.plan(*program, {tile.test_case(), copies.inputs});
  return Needs{plan, copies.bytes + plan.bytes};
}

std::optional<double> TileScreen::memory_share(const Tile& tile, const Contract& contract) {
  const std::optional<Needs> needs = needs_of(tile, contract);
  if (!needs) return std::nullopt;
  const double on_host = host_judging_cost(runs_.tiling().op(), tile.test_case());
  const double on_device =
      kCostOfATile + static_cast<double>(needs->plan.serial_terms) * kCostOfASerialTerm +
      on_host * kF64OperationsPerHostNanosecond / engine_.f64_operations_per_nanosecond();
  if (rules_.from_cost > 0 && on_device > on_host / kCoresOfAHostJudge) return std::nullopt;
  return static_cast<double>(needs->bytes) / usual_bytes();
}

void TileScreen::bring(const Tile& tile, Copies& copies, std::byte* start) {
  const Op& op = runs_.tiling().op();
  if (ResidentArena* arena = runs_.resident_arena()) {
    for (int operand = 0; operand < op.operand_count(); ++operand) {
      const Access access = op.access(tile.test_case(), operand);
      if (const auto intact =
              arena->intact(operand, {tile.origin(operand), copies.inputs[operand].shape()})) {
        copies.inputs[operand] = *intact;
      } else if (is_read(access)) {
        arena->generate(operand, tile.origin(operand), copies.inputs[operand]);
      }
      if (is_written(access))
        copies.outputs[operand] =
            arena->saved(operand, {tile.origin(operand), copies.inputs[operand].shape()}, result_);
    }
    return;
  }
  if (!runs_.on_device().empty()) return;
  Memory staging;
  if (copies.bytes <= kLargestPinnedCopy) {
    memory_.staging.reserve(copies.bytes, queue_, &Queue::allocate_staging);
  } else {
    staging = device(DeviceKind::cpu).make_queue()->allocate(copies.bytes);
  }
  std::byte* const first = staging ? staging.get() : memory_.staging.get();
  const Copies staged = lay_out_copies(tile, first);
  const Tensors inputs = runs_.inputs()(tile);
  const Tensors outputs = runs_.outputs(result_)(tile);
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    const Access access = op.access(tile.test_case(), operand);
    if (is_read(access))
      copy_elements(without_repeats(inputs[operand]), without_repeats(staged.inputs[operand]));
    if (is_written(access)) copy_elements(outputs[operand], staged.outputs[operand]);
  }
  queue_.copy(start, first, copies.bytes);
  queue_.synchronize();
}

void TileScreen::launch(const Tile& tile, const Contract& contract, Index spare_bytes,
                        const std::function<void(ScreenJob&, std::byte*)>& adjust) {
  const Op& op = runs_.tiling().op();
  const Case& test_case = tile.test_case();
  const Needs needs = needs_of(tile, contract).value();
  const auto bytes = static_cast<double>(needs.bytes + spare_bytes);
  if (bytes > device_memory_ * kLargestTileShareOfDevice) throw MemoryExhausted("the tile is too large");
  has_unusual_memory_ = has_unusual_memory_ || bytes > usual_bytes();
  memory_.device.reserve(kHeaderBytes + needs.bytes + spare_bytes, queue_, &Queue::allocate);
  std::byte* const start = memory_.device.get();
  Copies copies = lay_out_copies(tile, start + kHeaderBytes);
  bring(tile, copies, start + kHeaderBytes);

  const ScreenProgram program = op.screen(test_case, copies.inputs, contract).value();
  std::vector<std::byte> header(kConstantsAt);
  header.insert(header.end(), program.constants.begin(), program.constants.end());
  if (std::ssize(header) > kHeaderBytes) throw std::logic_error("an op's screen has too many constants");
  queue_.copy(start, header.data(), std::ssize(header));

  ScreenJob job{program,
                {test_case, copies.inputs},
                needs.plan,
                start + kConstantsAt,
                start + kHeaderBytes + copies.bytes,
                reinterpret_cast<ScreenTally*>(start)};
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    if (copies.outputs[operand].size() > 0)
      job.outputs.emplace_back(operand, copies.outputs[operand], contract);
  }
  adjust(job, start + kHeaderBytes + needs.bytes);
  engine_.launch(job, queue_);
  // A copy to memory that is not pinned would wait for the kernels under the driver's lock.
  queue_.synchronize();
}

std::optional<Screen::Report> TileScreen::run(const Tile& tile, const Contract& contract, Sample sample) try {
  launch(tile, contract, 0, [&](ScreenJob& job, std::byte* /*spare*/) {
    std::ranges::find(job.outputs, sample.operand, &ScreenOutput::operand)->sampled = sample.position;
  });
  Report report(tile.test_case().operands.size());
  fetch(std::span(report), memory_.device.get());
  return report;
} catch (const MemoryExhausted&) {
  return std::nullopt;
}

std::optional<StretchErrors> TileScreen::measure(const Tile& tile, const Contract& contract, int operand,
                                                 StretchBounds bounds) try {
  StretchErrors errors{std::vector<ErrorTally>(bounds.size() - 1)};
  const Index count = std::ssize(errors.stretches);
  const Index elements = element_count(runs_.tiling().op().geometry(tile.test_case(), operand).shape);
  const Index bounds_at = sizeof(UlpHistogram);
  const Index tallies_at = bounds_at + static_cast<Index>(bounds.size_bytes());
  const Index expectations_at = tallies_at + count * Index{sizeof(ErrorTally)};
  ScreenStretches stretches;
  launch(tile, contract, expectations_at + elements * Index{sizeof(Expected<double>)},
         [&](ScreenJob& job, std::byte* spare) {
           queue_.fill(spare, {}, bounds_at);
           queue_.copy(spare + bounds_at, std::as_bytes(bounds).data(), tallies_at - bounds_at);
           stretches = {count, reinterpret_cast<const Index*>(spare + bounds_at),
                        reinterpret_cast<Expected<double>*>(spare + expectations_at),
                        reinterpret_cast<ErrorTally*>(spare + tallies_at),
                        reinterpret_cast<UlpHistogram*>(spare)};
           std::erase_if(job.outputs, [&](const ScreenOutput& each) { return each.operand != operand; });
           job.outputs.at(0).stretches = stretches;
         });
  fetch(std::span(errors.stretches), stretches.tallies);
  fetch(std::span(&errors.histogram, 1), stretches.histogram);
  return errors;
} catch (const MemoryExhausted&) {
  return std::nullopt;
}

const ScreenEngine* load_cuda_engine() {
  const std::filesystem::path path = private_folder() / "cuda_screen.so";
  if (!std::filesystem::exists(path)) return nullptr;
  try {
    return reinterpret_cast<ScreenEntry>(load_symbol(path, kScreenEntry))();
  } catch (const EnvironmentError&) {
    return nullptr;  // as for a GPU that the build has no code for; the host gives the same verdicts
  }
}

}  // namespace

const ScreenEngine* gpu_screen_engine() {
  try {
    static const ScreenEngine* const cuda = load_cuda_engine();
    return cuda;
  } catch (const MemoryExhausted&) {
    return nullptr;  // the next case tries again
  }
}

std::unique_ptr<Screen> screen_for(const Screening& rules, const Harness& harness, Runs& runs,
                                   RunResult result, StreamContext& context, ScreenMemory& memory) try {
  const DeviceKind kind = rules.device.value_or(harness.target().device);
  if ((rules.engine == nullptr && kind != DeviceKind::gpu) ||
      harness.op().budget_source() != BudgetSource::proven ||
      host_judging_cost(harness.op(), runs.tiling().test_case()) < rules.from_cost)
    return nullptr;
  Queue& queue = context.queue(kind);
  const ScreenEngine* engine = rules.engine;
  if (engine == nullptr && queue.native_stream() != nullptr) engine = gpu_screen_engine();
  if (engine == nullptr) return nullptr;
  return std::make_unique<TileScreen>(*engine, rules, device(kind).info().memory, queue, memory, runs,
                                      result);
} catch (const MemoryExhausted&) {
  return nullptr;
}

}  // namespace ulpfuzz
