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

  // The case is valid. Throws DeviceFault, after which the process can use the GPU no more.
  Outcome check(const Case& test_case, Effort effort) { return check_case(test_case, effort, false).outcome; }

  // The same, with the tensors of the first run unless the case is a pipeline's.
  CaseRun check_and_show(const Case& test_case, Effort effort) { return check_case(test_case, effort, true); }

  // A stage of a pipeline, on these inputs in place of its recipes. With no effort it is only run, once.
  CaseRun run_stage(const Harness& harness, const Case& test_case, const Tensors& inputs,
                    std::optional<Effort> effort);

  // For a target that keeps state, these two make exactly one call. The first judges nothing, and gives a
  // hash of the outputs unless the call is refused or fails. Memory of a call's own lasts as long as the
  // checker.
  std::optional<std::uint64_t> call(const Case& test_case, bool in_own_memory);
  Outcome check_one_call(const Case& test_case);

 private:
  template <class Body>
  CaseRun guarded(DeviceKind device, Body body);
  CaseRun check_case(const Case& test_case, Effort effort, bool shows);
  Outcome check_resident(const Harness& harness, const Case& test_case, Effort effort);
  CaseRun run_call(const Harness& harness, const Case& test_case, const Tensors* given,
                   std::optional<Effort> effort);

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
