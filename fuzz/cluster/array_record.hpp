// The arrays that a folder has had, as its slurm/array.json keeps them.
#pragma once

#include <map>
#include <string>

#include "core/json.hpp"

namespace ulpfuzz {

struct ArrayRecord {
  std::string latest;
  std::map<std::string, std::uint64_t> seeds;  // by request
};

Json to_json(const ArrayRecord& record);
ArrayRecord array_record_from_json(const Json& json);

}  // namespace ulpfuzz
