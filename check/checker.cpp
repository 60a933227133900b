#include "check/checker.hpp"

#include "check/bit_comparison.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {
namespace {

constexpr double kMostKeptBytes = 0x1p30;
constexpr double kLeastTermsToMeasure = 1e8;

// A library that cannot load a kernel or make a handle for lack of memory often reports some other error.
bool has_room(StreamContext& context, DeviceKind device) {
  constexpr Index kRoomForALibrary = Index{256} << 20;
  try {
    context.queue(device).allocate(kRoomForALibrary);
    return true;
  } catch (const MemoryExhausted&) {
    return false;
  }
}

}  // namespace

template <class Body>
CaseRun Checker::guarded(DeviceKind device, Body body) {
  std::optional<Arenas>& arenas = arenas_.at(static_cast<std::size_t>(device));
  try {
    return body();
  } catch (const UnsupportedCase& error) {
    return {{Status::unsupported, error.what()}};
  } catch (const MemoryExhausted& error) {
    arenas.reset();
    return {{Status::out_of_memory, error.what()}};
  } catch (const std::bad_alloc&) {
    arenas.reset();
    return {{Status::out_of_memory, "the host is out of memory"}};
  } catch (const TargetFailure& error) {
    if (!has_room(context_, device)) {
      arenas.reset();
      return {{Status::out_of_memory, std::string("the device is nearly full, and ") + error.what()}};
    }
    const std::string summary = std::string("the call fails: ") + error.what();
    return {{.violations = {{Kind::crash, Severity::defect, "error", summary}}}};
  }
}

Checker::Arenas& Checker::arenas_for(DeviceKind device) {
  std::optional<Arenas>& arenas = arenas_.at(static_cast<std::size_t>(device));
  return arenas ? *arenas : arenas.emplace(context_.queue(device));
}

// With no inputs given, they come from the case's recipes.
CaseRun Checker::run_call(const Harness& harness, const Case& test_case, const Tensors* given,
                          std::optional<Effort> effort) {
  Arenas& arenas = arenas_for(harness.target().device);
  Execution execution(harness, test_case, context_, arenas.whole);
  given != nullptr ? execution.take_inputs(*given) : execution.make_inputs();
  Outcome outcome = effort ? apply_checks(harness, test_case, *effort,
                                          given != nullptr ? RowsAlone::if_promised : RowsAlone::always,
                                          *held_runs(harness.op(), test_case, execution, arenas.whole),
                                          context_, arenas.row)
                           : Outcome{.launches = execution.run(kNanPoison, kFirstRun)};
  return {std::move(outcome), execution.contract(), arenas.whole.inputs(), arenas.whole.outputs(kFirstRun)};
}

Outcome Checker::check_resident(const Harness& harness, const Case& test_case, Effort effort) {
  Arenas& arenas = arenas_for(harness.target().device);
  // Memory is kept for the next case, but not so much of it.
  std::optional<ResidentArena> own_arena;
  if (ResidentArena::device_bytes(harness.placements(test_case)) > kMostKeptBytes)
    own_arena.emplace(context_.queue(harness.target().device));
  const std::unique_ptr<Runs> runs = resident_runs(
      harness, test_case, context_, own_arena ? *own_arena : arenas.resident, residency_.tile_bytes);
  return apply_checks(harness, test_case, effort, RowsAlone::always, *runs, context_, arenas.row);
}

CaseRun Checker::check_case(const Case& test_case, Effort effort, bool shows) {
  const Harness& harness = harness_for(test_case.target);
  // Deadlines go by a case's work, which for a large case of a user's op has to be known.
  if (harness.op().Op::work(test_case) > kLeastTermsToMeasure) harness.measure_work();
  return guarded(harness.target().device, [&]() -> CaseRun {
    if (const auto reason = harness.refusal(test_case)) throw UnsupportedCase(*reason);
    if (harness.pipeline() != nullptr) return {harness.pipeline()->check(test_case, effort, *this)};
    if (!shows && residency_.applies(harness, test_case)) return {check_resident(harness, test_case, effort)};
    return run_call(harness, test_case, nullptr, effort);
  });
}

std::optional<std::uint64_t> Checker::call(const Case& test_case, bool in_own_memory) {
  const Harness& harness = harness_for(test_case.target);
  const DeviceKind device = harness.target().device;
  std::optional<std::uint64_t> hash;
  guarded(device, [&] {
    if (const auto reason = harness.refusal(test_case)) throw UnsupportedCase(*reason);
    Arena& arena =
        in_own_memory ? own_arenas_.emplace_back(context_.queue(device)) : arenas_for(device).whole;
    Execution execution(harness, test_case, context_, arena);
    execution.make_inputs();
    execution.run(kNanPoison, kFirstRun);
    hash = hash_outputs(harness.op(), test_case, arena.outputs(kFirstRun));
    return CaseRun{};
  });
  return hash;
}

Outcome Checker::check_one_call(const Case& test_case) {
  const Harness& harness = harness_for(test_case.target);
  const auto check_it = [&]() -> CaseRun {
    if (const auto reason = harness.refusal(test_case)) throw UnsupportedCase(*reason);
    Arenas& arenas = arenas_for(harness.target().device);
    Execution execution(harness, test_case, context_, arenas.whole);
    execution.make_inputs();
    Outcome outcome =
        apply_checks(harness, test_case, Effort::search, RowsAlone::if_promised,
                     *single_run(harness.op(), test_case, execution, arenas.whole), context_, arenas.row);
    // A row that is run alone is a later call.
    std::erase_if(outcome.violations,
                  [](const Violation& each) { return each.kind == Kind::batch_dependent; });
    return {std::move(outcome)};
  };
  return guarded(harness.target().device, check_it).outcome;
}

CaseRun Checker::run_stage(const Harness& harness, const Case& test_case, const Tensors& inputs,
                           std::optional<Effort> effort) {
  return guarded(harness.target().device, [&] { return run_call(harness, test_case, &inputs, effort); });
}

}  // namespace ulpfuzz
