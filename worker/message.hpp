// Typed messages between a supervisor and a worker. A message is a plain struct, which ULPFUZZ_MESSAGE makes
// known. Both sides are of one build, so fields travel by position.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "check/harness.hpp"
#include "check/outcome.hpp"
#include "core/case_json.hpp"

namespace ulpfuzz {

// Lets a struct be a message, or a part of one. It does not compile unless every field is named.
#define ULPFUZZ_MESSAGE(Type, ...)                                                \
  constexpr std::string_view message_name(const Type* /*type*/) { return #Type; } \
  template <class Self>                                                           \
    requires std::same_as<std::remove_const_t<Self>, Type>                        \
  auto message_fields(Self& self) {                                               \
    auto& [__VA_ARGS__] = self;                                                   \
    return std::tie(__VA_ARGS__);                                                 \
  }

// A type that has JSON of its own travels as that, and names its reader here.
template <class Value>
inline constexpr auto kJsonReader = nullptr;
template <>
inline constexpr auto kJsonReader<Case> = case_from_json;
template <>
inline constexpr auto kJsonReader<TargetSource> = source_from_json;
template <>
inline constexpr auto kJsonReader<Violation> = violation_from_json;
template <>
inline constexpr auto kJsonReader<Outcome> = outcome_from_json;
template <>
inline constexpr auto kJsonReader<Tally> = tally_from_json;

template <class Value>
concept HasOwnJson = !std::is_null_pointer_v<decltype(kJsonReader<Value>)>;
template <class Value>
concept IsList = requires(Value list) { list.push_back(list.front()); } &&
                 !std::same_as<Value, std::string> && !std::same_as<Value, Json>;

template <class Value>
Json to_wire(const Value& value) {
  if constexpr (HasOwnJson<Value>) {
    return to_json(value);
  } else if constexpr (requires { message_fields(value); }) {
    return std::apply(
        [](const auto&... field) {
          Json list = Json::array();
          (list.push_back(to_wire(field)), ...);
          return list;
        },
        message_fields(value));
  } else if constexpr (requires { value.has_value(); }) {
    return value ? to_wire(*value) : Json();
  } else if constexpr (std::same_as<Value, std::filesystem::path>) {
    return std::vector<char>(value.native().begin(), value.native().end());  // it may not be UTF-8
  } else if constexpr (IsList<Value>) {
    Json list = Json::array();
    for (const auto& each : value) list.push_back(to_wire(each));
    return list;
  } else if constexpr (std::same_as<Value, double>) {
    return real_to_json(value);
  } else if constexpr (requires { value.to_ulong(); }) {
    return value.to_ulong();
  } else {
    return value;
  }
}

template <class Value>
void from_wire(const Json& json, Value& value) {
  if constexpr (HasOwnJson<Value>) {
    value = kJsonReader<Value>(json);
  } else if constexpr (requires { message_fields(value); }) {
    std::size_t place = 0;
    std::apply([&](auto&... field) { (from_wire(json.at(place++), field), ...); }, message_fields(value));
  } else if constexpr (requires { value.has_value(); }) {
    if (!json.is_null()) from_wire(json, value.emplace());
  } else if constexpr (std::same_as<Value, std::filesystem::path>) {
    const std::vector<char> bytes = json;
    value = std::string(bytes.begin(), bytes.end());
  } else if constexpr (IsList<Value>) {
    for (const Json& each : json) from_wire(each, value.emplace_back());
  } else if constexpr (std::same_as<Value, double>) {
    value = real_from(json);
  } else if constexpr (requires { value.to_ulong(); }) {
    value = json.get<unsigned long>();
  } else {
    value = json.get<Value>();
  }
}

template <class Type>
constexpr std::string_view kMessageName = message_name(static_cast<const Type*>(nullptr));

// A message that has arrived, with its fields not yet decoded.
struct Message {
  std::string name;
  Json fields;

  template <class Type>
  bool is() const {
    return name == kMessageName<Type>;
  }

  // Throws EnvironmentError if the message is of another type.
  template <class Type>
  Type as() const {
    if (!is<Type>())
      throw EnvironmentError("got the message " + name + " in place of " + std::string(kMessageName<Type>));
    Type value{};
    from_wire(fields, value);
    return value;
  }
};

}  // namespace ulpfuzz
