// Where in an output the error lies, and how large it is: a few kilobytes for a tensor of any size.
#pragma once

#include <optional>
#include <vector>

#include "core/json.hpp"

namespace ulpfuzz {

constexpr Index kMostProfileBands = 160;
constexpr Index kProfileUlpClasses = 66;

// The errors of all elements within one range of coordinates along an axis.
struct ErrorBand {
  double max_ulp = 0;
  double max_share = 0;  // of what is allowed
  Index bad = 0;
  Index nonfinite = 0;  // those of the bad that have no finite error

  void merge(const ErrorBand& other);
};

struct AxisProfile {
  std::string noun;  // what the axis counts, in the singular
  bool is_row = false;
  Index extent = 0;
  Index first_bad = -1;  // coordinates; -1 if no element is bad
  Index last_bad = -1;
  std::vector<ErrorBand> bands;

  Index band_width() const { return (extent + kMostProfileBands - 1) / kMostProfileBands; }
};

enum class Yardstick { budget, spike_threshold, typical_error, other_run };

struct ErrorProfile {
  std::string operand;
  Yardstick yardstick = Yardstick::budget;
  std::vector<AxisProfile> axes;  // those with more than one coordinate

  // Elements with a finite error. Class i has those of up to 2^(i-1) ULP, and the last has the rest.
  std::vector<Index> good_by_ulp;
  std::vector<Index> bad_by_ulp;
  Index nonfinite = 0;

  Index bad() const;
};

// A profile, or why there is none.
struct Profiled {
  std::optional<ErrorProfile> profile;
  std::string problem;
};

Json to_json(const Profiled& profiled);

// Throws InputError for counts that do not fit together, and the JSON library's errors for a wrong shape.
Profiled profiled_from_json(const Json& json);

}  // namespace ulpfuzz
