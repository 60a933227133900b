// Where and how a result file was made.
#pragma once

#include <string>
#include <vector>

#include "core/case.hpp"

namespace ulpfuzz::bench {

struct Environment {
  std::string date;  // UTC, in ISO 8601
  std::string host;

  // All that may change a result, as flat text: "ulpfuzz", "cpu", "gpu", "driver", "libraries.cudnn",
  // "variables.NVIDIA_TF32_OVERRIDE", "cache", ... What does not apply is left out.
  std::vector<Setting<std::string>> facts;

  bool operator==(const Environment&) const = default;
};

}  // namespace ulpfuzz::bench
