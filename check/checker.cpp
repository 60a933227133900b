#include "check/checker.hpp"

#include "check/bit_comparison.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {
namespace {

constexpr double kMostKeptBytes = 0x1p30;
constexpr double kLeastTermsToMeasure = 1e8;

// A library that cannot load a kernel or make a handle for lack of memory often reports some other error.
bool has_room(Lane& lane, DeviceKind device) {
  constexpr Index kRoomForALibrary = Index{256} << 20;
  try {
    lane.queue(device).allocate(kRoomForALibrary);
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
    if (!has_room(lane_, device)) {
      arenas.reset();
      return {{Status::out_of_memory, std::string("the device is nearly full, and ") + error.what()}};
    }
    const std::string summary = std::string("the call fails: ") + error.what();
    return {{.violations = {{Kind::crash, Severity::defect, "error", summary}}}};
  }
}

Checker::Arenas& Checker::arenas_for(DeviceKind device) {
  std::optional<Arenas>& arenas = arenas_.at(static_cast<std::size_t>(device));
  return arenas ? *arenas : arenas.emplace(lane_.queue(device));
}

// With no inputs given, they come from the case's recipes.
CaseRun Checker::run_call(const Subject& subject, const Case& item, const Tensors* given,
                          std::optional<Effort> effort) {
  Arenas& arenas = arenas_for(subject.target().device);
  Execution execution(subject, item, lane_, arenas.whole);
  given != nullptr ? execution.take_inputs(*given) : execution.make_inputs();
  Outcome outcome =
      effort ? apply_checks(subject, item, *effort,
                            given != nullptr ? RowsAlone::if_promised : RowsAlone::always,
                            *held_runs(subject.op(), item, execution, arenas.whole), lane_, arenas.row)
             : Outcome{.launches = execution.run(kNanPoison, kFirstRun)};
  return {std::move(outcome), execution.contract(), arenas.whole.inputs(), arenas.whole.outputs(kFirstRun)};
}

Outcome Checker::check_resident(const Subject& subject, const Case& item, Effort effort) {
  Arenas& arenas = arenas_for(subject.target().device);
  // Memory is kept for the next case, but not so much of it.
  std::optional<ResidentArena> own_arena;
  if (ResidentArena::device_bytes(subject.placements(item)) > kMostKeptBytes)
    own_arena.emplace(lane_.queue(subject.target().device));
  const std::unique_ptr<Runs> runs =
      resident_runs(subject, item, lane_, own_arena ? *own_arena : arenas.resident, residency_.tile_bytes);
  return apply_checks(subject, item, effort, RowsAlone::always, *runs, lane_, arenas.row);
}

CaseRun Checker::check_case(const Case& item, Effort effort, bool shows) {
  const Subject& subject = subject_named(item.target);
  // Deadlines go by a case's work, which for a large case of a user's op has to be known.
  if (subject.op().Op::work(item) > kLeastTermsToMeasure) subject.measure_work();
  return guarded(subject.target().device, [&]() -> CaseRun {
    if (const auto reason = subject.refusal(item)) throw UnsupportedCase(*reason);
    if (subject.pipeline() != nullptr) return {subject.pipeline()->check(item, effort, *this)};
    if (!shows && residency_.applies(subject, item)) return {check_resident(subject, item, effort)};
    return run_call(subject, item, nullptr, effort);
  });
}

std::optional<std::uint64_t> Checker::call(const Case& item, bool in_own_memory) {
  const Subject& subject = subject_named(item.target);
  const DeviceKind device = subject.target().device;
  std::optional<std::uint64_t> hash;
  guarded(device, [&] {
    if (const auto reason = subject.refusal(item)) throw UnsupportedCase(*reason);
    Arena& arena = in_own_memory ? own_arenas_.emplace_back(lane_.queue(device)) : arenas_for(device).whole;
    Execution execution(subject, item, lane_, arena);
    execution.make_inputs();
    execution.run(kNanPoison, kFirstRun);
    hash = hash_outputs(subject.op(), item, arena.outputs(kFirstRun));
    return CaseRun{};
  });
  return hash;
}

Outcome Checker::check_one_call(const Case& item) {
  const Subject& subject = subject_named(item.target);
  const auto check_it = [&]() -> CaseRun {
    if (const auto reason = subject.refusal(item)) throw UnsupportedCase(*reason);
    Arenas& arenas = arenas_for(subject.target().device);
    Execution execution(subject, item, lane_, arenas.whole);
    execution.make_inputs();
    Outcome outcome =
        apply_checks(subject, item, Effort::search, RowsAlone::if_promised,
                     *single_run(subject.op(), item, execution, arenas.whole), lane_, arenas.row);
    // A row that is run alone is a later call.
    std::erase_if(outcome.violations,
                  [](const Violation& each) { return each.kind == Kind::batch_dependent; });
    return {std::move(outcome)};
  };
  return guarded(subject.target().device, check_it).outcome;
}

CaseRun Checker::run_stage(const Subject& subject, const Case& item, const Tensors& inputs,
                           std::optional<Effort> effort) {
  return guarded(subject.target().device, [&] { return run_call(subject, item, &inputs, effort); });
}

}  // namespace ulpfuzz
