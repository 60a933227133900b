// The cases that a benchmark will measure, and their names.
#pragma once

#include "bench/results/results.hpp"

namespace ulpfuzz::bench {

struct Job {
  Case test_case;
  std::string shape;  // empty for the user's own dims, which then name it
};

constexpr std::string_view kNotReached = "the run ended before it was measured";

// The row, with the fields that say which job it is of.
Row named_for(const Job& job, Row row);

// A placeholder that is marked as skipped.
Row unmeasured_row(const Job& job);

// Drops a job that repeats another, and numbers those that only share its name.
void make_names_unique(std::vector<Job>& jobs);

// On the CPU, keeps the small and square jobs, and of the others as many as half a minute of one core allows.
// The cost is modelled and not measured, so that every machine keeps the same ones. Returns how many it
// drops.
Index keep_quick_cpu_jobs(std::vector<Job>& jobs);

}  // namespace ulpfuzz::bench
