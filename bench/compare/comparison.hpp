// What changed between two result files, row by row, and whether that passes a gate.
#pragma once

#include <span>

#include "bench/compare/speed_change.hpp"
#include "bench/results/sweep_results.hpp"

namespace ulpfuzz::bench {

struct RowChange;

// The thresholds that a comparison must meet. A row with a new defect fails whatever they are.
struct Gate {
  double noise_floor = kDefaultNoiseFloor;
  std::optional<double> max_slowdown;  // this and the next are factors
  std::optional<double> max_error_growth;
  bool same_bits = false;
  bool same_kernels = false;
  bool strict = false;  // new hazards fail too, and so do rows that can no longer be compared

  bool has_threshold() const { return max_slowdown || max_error_growth || same_bits || same_kernels; }
  bool heeds_speed_of(const RowChange& change) const;
};

enum class Bits {
  unknown,
  same,
  differ,
  vary,  // they differed between runs even before
};

std::string_view name_of(Bits bits);

// Compares the two rows that share a name. Either may be null, and what cannot be compared is left empty.
struct RowChange {
  const Row* before = nullptr;
  const Row* after = nullptr;
  bool inputs_differ = false;
  bool setup_differs = false;          // the same values, in other layouts or with other default options
  std::optional<SpeedChange> speed;    // only if both can be ranked
  std::optional<double> error_growth;  // the larger of the factors by which max and p99 ULP grew
  Bits bits = Bits::unknown;
  std::optional<bool> same_kernels;
  std::vector<std::string> failures;  // of the gate

  const Row& row() const { return after != nullptr ? *after : *before; }
  bool in_both() const { return before != nullptr && after != nullptr; }
  bool is_change() const;
};

bool is_defect(const Row& row);

// The gate's noise floor, raised if the timings in either file are noisier than that.
double noise_floor_between(std::span<const Row> before, std::span<const Row> after, const Gate& gate);

// In the order of `before`, and then the rows that only `after` has. They point into the arguments.
std::vector<RowChange> compare_rows(std::span<const Row> before, std::span<const Row> after,
                                    const Gate& gate);

// Sweeps are compared as rows with no timing.
std::vector<Row> as_rows(std::span<const Sweep> sweeps);

using Facts = std::vector<Setting<std::string>>;

// Each fact that is not the same in all, with its value in each; empty where it is missing.
std::vector<Setting<std::vector<std::string>>> differing_facts(std::span<const Facts> environments);

}  // namespace ulpfuzz::bench
