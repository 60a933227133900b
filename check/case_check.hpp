// Every check that one case gets: guard bands and pages, poison, reruns, the judge, and rows run alone.
#pragma once

#include "check/outcome.hpp"
#include "check/residency.hpp"
#include "check/runs.hpp"
#include "check/tile_screen.hpp"

namespace ulpfuzz {

struct CheckPlan {
  Effort effort = Effort::search;
  int reruns = 0;  // beyond the two runs of every check, to catch rare nondeterminism

  // If false, rows are rerun alone only for a target that promises batch invariance. That suits pipelines and
  // benchmarks, whose batch size never changes.
  bool always_runs_a_row_alone = true;

  // For a stage of a pipeline, whose inputs come from those of the pipeline.
  bool has_extreme_source = false;

  // A stray read then ends the process, which only a check of one whole case can afford.
  bool uses_guard_pages = false;
};

// What a lane keeps from case to case, for its checks.
struct CheckResources {
  StreamContext& context;
  Arena& row_arena;
  const Screening& screening;
  ScreenMemory& screen_memory;
};

// A thorough plan has as many reruns as the case's cost allows.
CheckPlan usual_plan(const Harness& harness, const Case& test_case, Effort effort);

// The one route from a case's runs to its verdict.
Outcome apply_checks(const Harness& harness, const Case& test_case, const CheckPlan& plan, Runs& runs,
                     const CheckResources& resources);

// Turns a difference between two runs on the same input into a defect or a hazard, as the contract says.
Violation nondeterminism(const Violation& difference, const Contract& contract);

}  // namespace ulpfuzz
