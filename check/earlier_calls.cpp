#include "check/earlier_calls.hpp"

#include <nlohmann/json.hpp>

#include "core/case_json.hpp"

namespace ulpfuzz {

Index call_count(const EarlierCalls& calls) {
  Index count = 0;
  for (const EarlierCall& call : calls) count += call.times;
  return count;
}

Json to_json(const EarlierCalls& calls) {
  Json json = Json::array();
  for (const auto& [test_case, times, same_memory] : calls)
    json.push_back({{"times", times}, {"same_memory", same_memory}, {"case", to_json(test_case)}});
  return json;
}

EarlierCalls earlier_calls_from_json(const Json& json, const std::function<Case(const Json&)>& read_case) {
  constexpr Index kMostTimes = Index{1} << 32;
  if (!json.is_array()) throw InputError("expected a list in [ ]");
  EarlierCalls calls;
  for (const Json& call : json) {
    const Json same_memory = object_from(call).value("same_memory", Json(true));
    if (!call.contains("case") || !same_memory.is_boolean())
      throw InputError(R"(each one looks like {"times": 1, "same_memory": true, "case": {...}})");
    calls.push_back(
        {within("case", [&] { return read_case(call["case"]); }),
         within("times", [&] { return integer_from(call.value("times", Json(1)), 1, kMostTimes); }),
         same_memory.get<bool>()});
  }
  return calls;
}

}  // namespace ulpfuzz
