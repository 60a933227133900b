// Turns the flags of `bench` into the cases that it measures.
#pragma once

#include "bench/timing/jobs.hpp"
#include "cli/case_flags.hpp"

namespace ulpfuzz::cli {

struct JobFlags {
  std::vector<std::string> arguments;  // targets and Case files
  std::vector<std::string> shapes;
  std::vector<std::string> dims;    // each is a shape
  std::vector<std::string> dtypes;  // each is a list, or one dtype for each operand
  CheckFlags shared;                // the flags that apply to every case
  Typed filter;
  Typed recording;
};

// Never empty. The jobs of one op and shape are together. Prints what it leaves out.
std::vector<bench::Job> jobs_from_flags(const JobFlags& flags);

}  // namespace ulpfuzz::cli
