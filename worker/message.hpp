// Typed messages between a supervisor and a worker. A message is a plain struct, which ULPFUZZ_MESSAGE makes
// known.
#pragma once

#include "check/harness.hpp"
#include "check/outcome.hpp"
#include "core/json_fields.hpp"

namespace ulpfuzz {

// Lets a struct be a message, or a part of one. It does not compile unless every field is named.
#define ULPFUZZ_MESSAGE(Type, ...)                                                \
  constexpr std::string_view message_name(const Type* /*type*/) { return #Type; } \
  void list_fields(auto&& field, Type& it) {                                      \
    [[maybe_unused]] auto& [__VA_ARGS__] = it;                                    \
    ULPFUZZ_MEMBERS(__VA_ARGS__);                                                 \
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
    list_fields(FieldReader{fields, JsonOrigin::message, case_from_json}, value);
    return value;
  }
};

}  // namespace ulpfuzz
