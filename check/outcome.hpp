// The result of checking one case.
#pragma once

#include "check/demangle.hpp"
#include "core/json_fields.hpp"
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

void list_fields(auto&& field, Accuracy& it) { ULPFUZZ_MEMBERS(elements, undecided, max_ulp, budget_share); }

void list_fields(auto&& field, Tally& it) {
  ULPFUZZ_MEMBERS(cases, unsupported, out_of_memory);
  list_fields(field, it.accuracy);
}

void list_fields(auto&& field, Launch& it) {
  field.require({"name"});
  field.write_only("name", demangled(it.kernel));
  field.read_only("name", it.kernel);
  field("grid", it.grid);
}

Json to_json(const Violation& violation);
Json to_json(const Outcome& outcome);
inline Json to_json(const std::vector<Launch>& launches) { return FieldWriter::json_of(launches); }
inline Json to_json(const Tally& tally) { return FieldWriter::json_of(tally); }

// Neither loads a target.
Violation violation_from_json(const Json& json);
Outcome outcome_from_json(const Json& json);

template <>
inline constexpr auto kJsonReader<Violation> = violation_from_json;
template <>
inline constexpr auto kJsonReader<Outcome> = outcome_from_json;

// Of a result that depends on what shared memory held before the launch.
constexpr const char* kSharedMemorySymptom = "shared-memory";

}  // namespace ulpfuzz
