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
constexpr double kLargestShareOfDevice = 1.0 / 4;

// The tallies, and then the program's constants.
constexpr Index kHeaderBytes = 8192;
constexpr Index kConstantsAt = 8 * aligned(sizeof(ScreenTally));

// A broadcast axis keeps only its first place.
TensorView without_repeats(TensorView view) {
  for (int axis = 0; axis < view.shape().rank(); ++axis) {
    if (view.geometry.strides[axis] == 0) view.geometry.shape[axis] = std::min<Index>(view.shape()[axis], 1);
  }
  return view;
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

const ScreenEngine* engine_for(const Screening& rules, const Harness& harness, const Case& test_case,
                               StreamContext& context) {
  const bool has_engine = rules.engine != nullptr || harness.target().device == DeviceKind::gpu;
  if (!has_engine || harness.op().budget_source() != BudgetSource::proven ||
      host_judging_cost(harness.op(), test_case) < rules.from_cost)
    return nullptr;
  if (rules.engine != nullptr) return rules.engine;
  if (context.queue(DeviceKind::gpu).native_stream() == nullptr) return nullptr;
  return gpu_screen_engine();
}

double TileScreen::usual_bytes() const {
  return rules_.tile_bytes.value_or(std::min(kLargestUsualTile, device_memory_ * kUsualShareOfDevice));
}

TileScreen::~TileScreen() {
  if (has_unusual_memory_) memory_ = {};
}

// With no `start`, only the bytes and the shapes are right.
TileScreen::Copies TileScreen::lay_out_copies(const Tile& tile, std::byte* start) const {
  static std::byte unread;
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

std::optional<double> TileScreen::memory_share(const Tile& tile, const Contract& contract) {
  const Op& op = runs_.tiling().op();
  const Copies copies = lay_out_copies(tile, nullptr);
  if (needs_wide_reference(copies.inputs, contract)) return std::nullopt;
  const std::optional<ScreenProgram> program = op.screen(tile.test_case(), copies.inputs, contract);
  if (!program) return std::nullopt;
  const ScreenPlan plan = engine_.plan(*program, {tile.test_case(), copies.inputs});
  const double on_host = host_judging_cost(op, tile.test_case());
  const double on_device =
      kCostOfATile + static_cast<double>(plan.serial_terms) * kCostOfASerialTerm +
      on_host * kF64OperationsPerHostNanosecond / engine_.f64_operations_per_nanosecond();
  if (rules_.from_cost > 0 && on_device > on_host / kCoresOfAHostJudge) return std::nullopt;
  return static_cast<double>(copies.bytes + plan.bytes) / usual_bytes();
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
  const auto staging = std::make_unique_for_overwrite<std::byte[]>(static_cast<std::size_t>(copies.bytes));
  const Copies staged = lay_out_copies(tile, staging.get());
  const Tensors inputs = runs_.inputs()(tile);
  const Tensors outputs = runs_.outputs(result_)(tile);
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    const Access access = op.access(tile.test_case(), operand);
    if (is_read(access))
      copy_elements(without_repeats(inputs[operand]), without_repeats(staged.inputs[operand]));
    if (is_written(access)) copy_elements(outputs[operand], staged.outputs[operand]);
  }
  queue_.copy(start, staging.get(), copies.bytes);
  queue_.synchronize();
}

std::optional<Screen::Report> TileScreen::run(const Tile& tile, const Contract& contract, Sample sample) {
  const Op& op = runs_.tiling().op();
  const Case& test_case = tile.test_case();
  Copies copies = lay_out_copies(tile, nullptr);
  const ScreenPlan plan =
      engine_.plan(op.screen(test_case, copies.inputs, contract).value(), {test_case, copies.inputs});
  const Index bytes = kHeaderBytes + copies.bytes + plan.bytes;
  if (static_cast<double>(bytes) > device_memory_ * kLargestShareOfDevice) return std::nullopt;
  has_unusual_memory_ = has_unusual_memory_ || static_cast<double>(bytes - kHeaderBytes) > usual_bytes();
  try {
    memory_.reserve(bytes, queue_, &Queue::allocate);
    std::byte* const tensors = memory_.get() + kHeaderBytes;
    copies = lay_out_copies(tile, tensors);
    bring(tile, copies, tensors);

    const ScreenProgram program = op.screen(test_case, copies.inputs, contract).value();
    std::vector<std::byte> header(kConstantsAt);
    header.insert(header.end(), program.constants.begin(), program.constants.end());
    if (std::ssize(header) > kHeaderBytes) throw std::logic_error("an op's screen has too many constants");
    queue_.copy(memory_.get(), header.data(), std::ssize(header));

    ScreenJob job{program,
                  {test_case, copies.inputs},
                  plan,
                  memory_.get() + kConstantsAt,
                  tensors + copies.bytes,
                  reinterpret_cast<ScreenTally*>(memory_.get())};
    for (int operand = 0; operand < op.operand_count(); ++operand) {
      if (copies.outputs[operand].size() > 0)
        job.outputs.emplace_back(operand, copies.outputs[operand], contract,
                                 operand == sample.operand ? sample.position : -1);
    }
    engine_.launch(job, queue_);
    // A copy to memory that is not pinned would wait for the kernels under the driver's lock.
    queue_.synchronize();
    Report report(test_case.operands.size());
    queue_.copy(reinterpret_cast<std::byte*>(report.data()), memory_.get(),
                std::ssize(report) * Index{sizeof(ScreenTally)});
    queue_.synchronize();
    return report;
  } catch (const MemoryExhausted&) {
    return std::nullopt;
  }
}

}  // namespace ulpfuzz
