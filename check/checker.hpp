// Runs one case in this process and applies every check to it.
#pragma once

#include <array>
#include <list>
#include <optional>

#include "check/case_check.hpp"
#include "check/residency.hpp"

namespace ulpfuzz {

// One run of a case, with what it was given and what it gave. The views hold until the checker runs another.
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

  // The case is a valid one of the harness. Throws DeviceFault, after which the process can use the GPU no
  // more.
  Outcome check(const Harness& harness, const Case& test_case, Effort effort);

  // The same for a single op, with the tensors of the first run.
  CaseRun check_and_show(const Harness& harness, const Case& test_case, const CheckPlan& plan = {});

  // A stage of a pipeline, on these inputs in place of its recipes. With no effort it is only run, once.
  CaseRun run_stage(const Harness& harness, const Case& test_case, const Tensors& inputs,
                    std::optional<Effort> effort);

  // A call that was made elsewhere. The target is only asked for its contract.
  Outcome check_finished(const Harness& harness, const Case& test_case, FinishedCall finished, Effort effort);

  // For a target that keeps state, these two make exactly one call. The first judges nothing, and gives a
  // hash of the outputs unless the call is refused or fails. Memory of a call's own lasts as long as the
  // checker.
  std::optional<std::uint64_t> call(const Harness& harness, const Case& test_case, bool in_own_memory);
  Outcome check_one_call(const Harness& harness, const Case& test_case);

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
  };

  Arenas& arenas_for(DeviceKind device);

  Residency residency_;
  StreamContext context_;
  std::array<std::optional<Arenas>, 2> arenas_;  // by device
  std::list<Arena> own_arenas_;
};

}  // namespace ulpfuzz
