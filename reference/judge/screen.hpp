// The screen judges a tile where its tensors are, and can only pass it or name suspects. Every verdict
// against a target is the host's.
#pragma once

#include <optional>

#include "reference/judge/error_tally.hpp"
#include "reference/judge/screen_tally.hpp"
#include "reference/op/tiling.hpp"

namespace ulpfuzz {

class Screen {
 public:
  // An element whose expectation is copied back, for the host to audit.
  struct Sample {
    int operand;
    Index position;
  };

  using Report = std::vector<ScreenTally>;  // by operand

  virtual ~Screen() = default;

  // The memory that the tile needs, over what the screen prefers to use. Nothing if the host is the one to
  // judge it.
  virtual std::optional<double> memory_share(const Tile& tile, const Contract& contract) = 0;

  // Nothing if there is no memory for it.
  virtual std::optional<Report> run(const Tile& tile, const Contract& contract, Sample sample) = 0;

  // The errors in one output of the tile, for statistics. Nothing if there is no memory for it.
  virtual std::optional<StretchErrors> measure(const Tile& tile, const Contract& contract, int operand,
                                               StretchBounds bounds) = 0;
};

// Modelled nanoseconds for one core of the host to judge the case.
double host_judging_cost(const Op& op, const Case& test_case);

}  // namespace ulpfuzz
