#include "fuzz/cluster/array_record.hpp"

#include <nlohmann/json.hpp>

#include "core/case_json.hpp"

namespace ulpfuzz {

Json to_json(const ArrayRecord& record) {
  return {{"format", kFileFormat}, {"request", record.latest}, {"seeds", record.seeds}};
}

ArrayRecord array_record_from_json(const Json& json) {
  check_file_format(json);
  if (!json.contains("request") || !json.contains("seeds"))
    throw InputError("it is not the record of an array");
  ArrayRecord record{text_from(json["request"])};
  for (const auto& each : object_from(json["seeds"]).items())
    record.seeds[each.key()] = count_from(each.value());
  return record;
}

}  // namespace ulpfuzz
