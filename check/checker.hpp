// Runs one case in this process and applies every check to it.
#pragma once

#include <array>
#include <list>
#include <optional>

#include "check/case_check.hpp"
#include "check/residency.hpp"

namespace ulpfuzz {

// One run of a case, with its inputs and outputs. The views are valid until the checker runs another case.
struct CaseRun {
  Outcome outcome;
  Contract contract;
  Tensors inputs;  // both are empty if the call was refused or failed
  Tensors outputs;
};

// For one thread at a time. It keeps its memory and library handles from case to case.
class Checker {
 public:
  explicit Checker(const Residency& residency = {}) : residency_(residency) {}

  // The case must be valid for the harness. Throws DeviceFault, after which this process cannot use the GPU.
  Outcome check(const Harness& harness, const Case& test_case, Effort effort, bool uses_guard_pages = true);

  // Like `check`, but not for pipelines, and also returns the tensors of the first run.
  CaseRun check_and_show(const Harness& harness, const Case& test_case, const CheckPlan& plan = {});

  // Checks a stage of a pipeline on the given inputs. With no `effort`, it is run once and not judged.
  CaseRun run_stage(const Harness& harness, const Case& test_case, const Tensors& inputs,
                    std::optional<Effort> effort, bool has_extreme_source = false);

  // Checks a call that was made elsewhere. The target is only asked for its contract.
  Outcome check_finished(const Harness& harness, const Case& test_case, FinishedCall finished, Effort effort);

  // These two call the target exactly once, which matters if it keeps state. `call` judges nothing, and
  // returns a hash of the outputs unless the call is refused or fails. With `in_own_memory`, the operands get
  // new memory that lasts as long as the checker.
  std::optional<std::uint64_t> call(const Harness& harness, const Case& test_case, bool in_own_memory);
  Outcome check_one_call(const Harness& harness, const Case& test_case);

  // For measuring the errors of the first of these runs. Null if the host would judge them.
  std::unique_ptr<Screen> screen_of(const Harness& harness, Runs& runs);

 private:
  // Turns a refusal, a lack of memory and a failed call into outcomes.
  CaseRun guarded(const Harness& harness, const std::function<CaseRun()>& body);
  CaseRun run_on_host(const Harness& harness, const Case& test_case, const Tensors* given,
                      std::optional<CheckPlan> plan);

  struct Arenas {
    explicit Arenas(Queue& queue) : whole(queue), row(queue), resident(queue) {}
    Arena whole;
    Arena row;
    ResidentArena resident;
    ScreenMemory screen;
  };

  Arenas& arenas_for(DeviceKind device);

  std::unique_ptr<Runs> runs_of(const Harness& harness, const Case& test_case, Arenas& arenas);
  CheckResources resources_for(const Harness& harness);

  Residency residency_;
  StreamContext context_;
  std::array<std::optional<Arenas>, 2> arenas_;  // by device
  std::list<Arenas> own_arenas_;
  bool began_without_room_ = false;  // of the case in hand
};

}  // namespace ulpfuzz
