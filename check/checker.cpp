#include "check/checker.hpp"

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

void require_support(const Harness& harness, const Case& test_case) {
  // A deadline grows with the case's work, so a user's op is timed before its first large case.
  if (harness.op().Op::work(test_case) > kLeastTermsToMeasure) harness.measure_work();
  if (const auto reason = harness.refusal(test_case)) throw UnsupportedCase(*reason);
}

}  // namespace

CaseRun Checker::guarded(const Harness& harness, const std::function<CaseRun()>& body) {
  const DeviceKind device = harness.target().device;
  std::optional<Arenas>& arenas = arenas_.at(static_cast<std::size_t>(device));
  began_without_room_ = false;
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
    if (began_without_room_ || !has_room(context_, device)) {
      arenas.reset();
      return {{Status::out_of_memory, std::string("the device is nearly full, and ") + error.what()}};
    }
    const std::string summary = std::string("the call fails: ") + error.what();
    return {{.violations = {{Kind::crash, Severity::defect, "error", summary}}}};
  }
}

Checker::Arenas& Checker::arenas_for(DeviceKind device) {
  std::optional<Arenas>& arenas = arenas_.at(static_cast<std::size_t>(device));
  if (arenas) return *arenas;
  // This is the first case, or the last one found the device full. If it still is, the other job may end
  // between this call's failure and the next look, and the failure would seem the target's own.
  began_without_room_ = device == DeviceKind::gpu && !has_room(context_, device);
  return arenas.emplace(context_.queue(device));
}

CheckResources Checker::resources_for(const Harness& harness) {
  Arenas& arenas = arenas_for(harness.target().device);
  return {context_, arenas.row, residency_.screening, arenas.screen};
}

std::unique_ptr<Runs> Checker::runs_of(const Harness& harness, const Case& test_case, Arenas& arenas) {
  if (residency_.applies(harness, test_case))
    return resident_runs(harness, test_case, context_, arenas.resident, residency_.tile_bytes);
  auto runs = std::make_unique<HostRuns>(harness, test_case, context_, arenas.whole);
  runs->make_inputs();
  return runs;
}

// If `given` is null, the inputs come from the case's recipes.
CaseRun Checker::run_on_host(const Harness& harness, const Case& test_case, const Tensors* given,
                             std::optional<CheckPlan> plan) {
  Arenas& arenas = arenas_for(harness.target().device);
  HostRuns runs(harness, test_case, context_, arenas.whole);
  given != nullptr ? runs.take_inputs(*given) : runs.make_inputs();
  Outcome outcome = plan ? apply_checks(harness, test_case, *plan, runs, resources_for(harness))
                         : Outcome{.launches = runs.execute(kNanPoison, kFirstRun).launches};
  return {std::move(outcome), runs.contract(), arenas.whole.inputs(), arenas.whole.outputs(kFirstRun)};
}

Outcome Checker::check(const Harness& harness, const Case& test_case, Effort effort, bool uses_guard_pages) {
  const auto check_it = [&]() -> CaseRun {
    require_support(harness, test_case);
    if (harness.pipeline() != nullptr) return {harness.pipeline()->check(test_case, effort, *this)};
    CheckPlan plan = usual_plan(harness, test_case, effort);
    plan.uses_guard_pages = uses_guard_pages;
    // The shared arenas keep their memory for the next case, so a very large case gets temporary ones.
    const DeviceKind device = harness.target().device;
    Arenas& shared = arenas_for(device);
    std::optional<Arenas> temporary;
    if (residency_.applies(harness, test_case) &&
        ResidentArena::device_bytes(harness.placements(test_case)) > kMostKeptBytes)
      temporary.emplace(context_.queue(device));
    return {apply_checks(harness, test_case, plan,
                         *runs_of(harness, test_case, temporary ? *temporary : shared),
                         resources_for(harness))};
  };
  Outcome outcome = guarded(harness, check_it).outcome;
  for (Violation& violation : outcome.violations) excuse_if_not_promised(harness.op(), test_case, violation);
  return outcome;
}

CaseRun Checker::check_and_show(const Harness& harness, const Case& test_case, const CheckPlan& plan) {
  return guarded(harness, [&] {
    require_support(harness, test_case);
    return run_on_host(harness, test_case, nullptr, plan);
  });
}

CaseRun Checker::run_stage(const Harness& harness, const Case& test_case, const Tensors& inputs,
                           std::optional<Effort> effort, bool has_extreme_source) {
  std::optional<CheckPlan> plan;
  if (effort) plan.emplace(usual_plan(harness, test_case, *effort)).always_runs_a_row_alone = false;
  if (plan) plan->has_extreme_source = has_extreme_source;
  return guarded(harness, [&] { return run_on_host(harness, test_case, &inputs, plan); });
}

Outcome Checker::check_finished(const Harness& harness, const Case& test_case, FinishedCall finished,
                                Effort effort) {
  const auto check_it = [&]() -> CaseRun {
    TargetCall call = harness.call(test_case);
    try {
      call.prepare(context_);
    } catch (const TargetFailure& error) {
      // That is no fault of the outputs, which the target did not compute here.
      throw EnvironmentError(test_case.target + " gives no contract: " + error.what());
    }
    const std::unique_ptr<Runs> runs =
        finished_runs(harness.op(), test_case, call.contract(), std::move(finished));
    return {apply_checks(harness, test_case, {effort}, *runs, resources_for(harness))};
  };
  Outcome outcome = guarded(harness, check_it).outcome;
  for (Violation& violation : outcome.violations) excuse_if_not_promised(harness.op(), test_case, violation);
  return outcome;
}

std::unique_ptr<Screen> Checker::screen_of(const Harness& harness, Runs& runs) {
  return screen_for(residency_.screening, harness, runs, kFirstRun, context_,
                    resources_for(harness).screen_memory);
}

std::optional<std::uint64_t> Checker::call(const Harness& harness, const Case& test_case,
                                           bool in_own_memory) {
  const DeviceKind device = harness.target().device;
  std::optional<std::uint64_t> hash;
  guarded(harness, [&] {
    require_support(harness, test_case);
    const std::unique_ptr<Runs> runs =
        runs_of(harness, test_case,
                in_own_memory ? own_arenas_.emplace_back(context_.queue(device))
                              : arenas_for(harness.target().device));
    runs->run(kNanPoison, kFirstRun);
    hash = runs->hash(kFirstRun);
    return CaseRun{};
  });
  return hash;
}

Outcome Checker::check_one_call(const Harness& harness, const Case& test_case) {
  const auto check_it = [&]() -> CaseRun {
    require_support(harness, test_case);
    const std::unique_ptr<Runs> runs =
        one_run_of(runs_of(harness, test_case, arenas_for(harness.target().device)));
    return {apply_checks(harness, test_case, {}, *runs, resources_for(harness))};
  };
  Outcome outcome = guarded(harness, check_it).outcome;
  for (Violation& violation : outcome.violations) excuse_if_not_promised(harness.op(), test_case, violation);
  return outcome;
}

}  // namespace ulpfuzz
