// The result of checking one case.
#pragma once

#include "core/json.hpp"
#include "kernels/runtime/device.hpp"
#include "reference/judge/judge.hpp"

namespace ulpfuzz {

enum class Status { judged, unsupported, out_of_memory };

std::string_view name_of(Status status);

struct Outcome {
  Status status = Status::judged;
  std::string reason;  // why it was not judged
  Accuracy accuracy;
  std::vector<Violation> violations;
  std::vector<Launch> launches;

  bool has_defect() const;
  const Violation* crash_or_hang() const;  // null if there is neither
};

// Counts over many outcomes.
struct Tally {
  Index cases = 0;  // judged
  Index unsupported = 0;
  Index out_of_memory = 0;
  Accuracy accuracy;

  void add(const Outcome& outcome);
  void merge(const Tally& other);
};

Json to_json(const Violation& violation);
Json to_json(const std::vector<Launch>& launches);
Json to_json(const Outcome& outcome);
Json to_json(const Tally& tally);

// None of these loads a target. The first reads the field "kernels".
std::vector<Launch> launches_in(const Json& json);
Violation violation_from_json(const Json& json);
Outcome outcome_from_json(const Json& json);
Tally tally_from_json(const Json& json);

}  // namespace ulpfuzz
