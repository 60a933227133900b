// Runs one case in this process and applies every check to it.
#pragma once

#include <array>
#include <optional>

#include "fuzz/check/execution.hpp"
#include "fuzz/check/outcome.hpp"

namespace ulpfuzz {

// For one thread at a time. It keeps its memory and library handles from case to case.
class Checker {
 public:
  // The case is valid. Throws DeviceFault, after which the process can use the GPU no more.
  Outcome check(const Case& item, Effort effort);

 private:
  struct Arenas {
    explicit Arenas(Queue& queue) : whole(queue), row(queue) {}
    Arena whole;
    Arena row;
  };

  Lane lane_;
  std::array<std::optional<Arenas>, 2> arenas_;  // by device
};

}  // namespace ulpfuzz
