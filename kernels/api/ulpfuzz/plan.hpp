// What a target makes of one case: its contract, its workspace, and the call to run and to print.
#pragma once

#include <array>
#include <charconv>
#include <functional>
#include <type_traits>

#include "ulpfuzz/call.hpp"

namespace ulpfuzz::api {

// An argument that is known only at run time, with the expression that gives it in a repro.
template <class Resolve>
struct Late {
  std::string spelling;
  Resolve resolve;
};
template <class Resolve>
Late(std::string, Resolve) -> Late<Resolve>;

inline auto operand(const char* name) {
  return Late{name, [name](const Call& call) { return call.view(name); }};
}
inline auto workspace() {
  return Late{"workspace", [](const Call& call) { return call.workspace(); }};
}
inline auto stream() {
  return Late{"stream", [](const Call& call) { return call.stream(); }};
}
template <class State>
auto lane_state(const std::string& type_name) {
  return Late{type_name + "()", [](const Call& call) -> const State& { return call.lane_state<State>(); }};
}

// The text that defines a function, for a repro.
struct Definition {
  std::string name;
  std::string text;
  std::string flags = {};
};

namespace detail {

template <class Value>
const Value& resolve(const Value& value, const Call& /*call*/) {
  return value;
}
template <class Resolve>
decltype(auto) resolve(const Late<Resolve>& late, const Call& call) {
  return late.resolve(call);
}

template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
std::string spell(Number number) {
  if constexpr (std::is_same_v<Number, bool>) {
    return number ? "true" : "false";
  } else {
    std::array<char, 32> text{};
    const auto format = [&](auto... style) {
      return std::to_chars(text.data(), text.data() + text.size(), number, style...);
    };
    if constexpr (std::is_floating_point_v<Number>)
      return {text.data(), format(std::chars_format::general).ptr};
    return std::string(text.data(), format().ptr) + (std::is_unsigned_v<Number> ? "u" : "");
  }
}
template <class Resolve>
std::string spell(const Late<Resolve>& late) {
  return late.spelling;
}
template <class Number, std::size_t N>
std::string spell(const std::array<Number, N>& numbers) {
  std::string text;
  for (const Number number : numbers) text += (text.empty() ? "" : ", ") + spell(number);
  return "{" + text + "}";
}

}  // namespace detail

struct Plan {
  ulpfuzz_contract contract;  // holds the defaults to begin with
  Index workspace_bytes = 0;
  std::function<void(const Call&)> run;
  Definition definition;
  std::function<std::string()> statement;  // empty if there is no repro

  // Sets `run` and the repro's statement from one list of arguments, so that they cannot differ.
  template <class Function, class... Arguments>
  void invoke(Function function, Definition defined_by, const Arguments&... arguments) {
    definition = std::move(defined_by);
    run = [=](const Call& call) { function(detail::resolve(arguments, call)...); };
    statement = [=, name = definition.name] {
      std::string list;
      ((list += (list.empty() ? "" : ", ") + detail::spell(arguments)), ...);
      return name + "(" + list + ");";
    };
  }
};

}  // namespace ulpfuzz::api
