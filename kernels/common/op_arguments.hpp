// Calls a function whose parameters are the op's operands and attributes, each in the op's order.
#pragma once

#include <tuple>

#include "ulpfuzz/target.hpp"

namespace ulpfuzz::api {

struct Arguments {
  std::vector<std::string> operands;
  std::vector<double> numbers;
};

inline Arguments op_arguments(const Call& call) {
  Arguments arguments;
  const ulpfuzz_call& abi = call.abi();
  for (int i = 0; abi.operands[i] != nullptr; ++i) arguments.operands.emplace_back(abi.operands[i]->name);
  for (Index i = 0; i < abi.attributes.count; ++i) arguments.numbers.push_back(abi.attributes.items[i].real);
  return arguments;
}

// A parameter's type says what it takes: a View the next operand, a number the next number, and an array as
// many numbers as it holds. A pointer is the stream if it comes last, and otherwise the workspace.
struct ArgumentReader {
  template <class Parameter>
  auto next() {
    --parameters_left;
    if constexpr (std::is_same_v<Parameter, View>) {
      const std::string name = arguments.operands.at(operands_read++);
      return Late{name, [name](const Call& call) { return call.view(name); }};
    } else if constexpr (std::is_pointer_v<Parameter>) {
      const bool is_stream = parameters_left == 0;
      return Late{is_stream ? "stream" : "workspace",
                  [is_stream](const Call& call) { return is_stream ? call.stream() : call.workspace(); }};
    } else if constexpr (std::is_arithmetic_v<Parameter>) {
      return static_cast<Parameter>(arguments.numbers.at(numbers_read++));
    } else {
      Parameter array{};
      for (Index& each : array) each = static_cast<Index>(arguments.numbers.at(numbers_read++));
      return array;
    }
  }

  Arguments arguments;
  std::size_t parameters_left, operands_read = 0, numbers_read = 0;
};

template <class... Parameters>
void invoke_in_order(Plan& plan, void (*function)(Parameters...), const Definition& definition,
                     const Arguments& arguments) {
  ArgumentReader reader{arguments, sizeof...(Parameters)};
  // In braces, unlike parentheses, they are read from left to right.
  const std::tuple values{reader.next<std::remove_cvref_t<Parameters>>()...};
  if (reader.operands_read < arguments.operands.size() || reader.numbers_read < arguments.numbers.size())
    throw std::logic_error(definition.name + " takes fewer arguments than its op has");
  std::apply([&](const auto&... each) { plan.invoke(function, definition, each...); }, values);
}

}  // namespace ulpfuzz::api
