#include "check/user_ops/reference_call.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <numeric>

#include "core/error.hpp"
#include "kernels/runtime/status.hpp"
#include "kernels/runtime/target.hpp"
#include "kernels/runtime/watchdog.hpp"

namespace ulpfuzz {
namespace {

// Marks outputs that the reference has not written. No arithmetic produces this NaN.
constexpr std::uint64_t kUnwrittenBits = 0x7ff8'dead'0000'0001;

int rounding_mode_of(Evaluation how) {
  if (how == Evaluation::rounding_up) return FE_UPWARD;
  return how == Evaluation::rounding_down ? FE_DOWNWARD : FE_TONEAREST;
}

ulpfuzz_tensor contiguous_doubles(const OperandSpec& spec, const Axes& shape, std::vector<double>& values) {
  const Geometry geometry = lay_out(shape, {});
  const auto alignment = std::gcd(reinterpret_cast<std::uintptr_t>(values.data()), std::uintptr_t{256});
  ulpfuzz_tensor tensor{.size = sizeof tensor,
                        .access = static_cast<std::int32_t>(spec.access),
                        .name = spec.name.c_str(),
                        .dtype = ULPFUZZ_F64,
                        .rank = shape.rank(),
                        .alignment = static_cast<Index>(alignment),
                        .data = values.data()};
  std::ranges::copy(geometry.shape, tensor.shape);
  std::ranges::copy(geometry.strides, tensor.strides);
  return tensor;
}

// The prefix "misuse:" makes the supervisor end the command as bad input; see misuse.hpp.
[[noreturn]] void throw_misuse(const Op& op, std::string_view function, const std::string& what) {
  throw InputError(fmt::format("misuse: the {} of op {} is at fault, and not the target: it {}", function,
                               op.schema().name, what));
}

std::optional<std::string> call_function(const Op& op, const ulpfuzz_op& abi, ulpfuzz_op_function function,
                                         const Case& test_case, Arguments& arguments, Evaluation how) {
  std::vector<ulpfuzz_tensor> tensors;
  bool has_results = false;
  for (int operand = 0; const OperandSpec& spec : op.schema().operands) {
    std::vector<double>& values = arguments.tensors[operand];
    tensors.push_back(contiguous_doubles(spec, op.geometry(test_case, operand++).shape, values));
    has_results = has_results || (is_written(spec.access) && !values.empty());
  }
  if (!has_results) return std::nullopt;  // few references are written with empty tensors in mind
  std::vector<const ulpfuzz_tensor*> operands;
  for (const ulpfuzz_tensor& tensor : tensors) operands.push_back(&tensor);
  operands.push_back(nullptr);
  std::vector<ulpfuzz_setting> dims;
  for (const auto& dim : test_case.dims) dims.push_back({.name = dim.name.c_str(), .integer = dim.value});
  std::vector<ulpfuzz_setting> attributes;
  for (std::size_t i = 0; i < test_case.attributes.size(); ++i)
    attributes.push_back({.name = test_case.attributes[i].name.c_str(), .real = arguments.attributes[i]});
  const ulpfuzz_call call{.size = sizeof call,
                          .operands = operands.data(),
                          .dims = {dims.data(), std::ssize(dims)},
                          .attributes = {attributes.data(), std::ssize(attributes)}};

  ulpfuzz_message why{};
  const InTarget inside(Watchdog::Stage::reference, op.work(test_case));
  if (std::fesetround(rounding_mode_of(how)) != 0) throw EnvironmentError("cannot set the rounding mode");
  const std::int32_t status = function(abi.self, &call, &why);
  if (std::fesetenv(FE_DFL_ENV) != 0) throw EnvironmentError("cannot restore the rounding mode");
  if (status == ULPFUZZ_OK) return std::nullopt;
  if (status == ULPFUZZ_UNSUPPORTED) return text_of(why);
  if (status == ULPFUZZ_OUT_OF_MEMORY) throw MemoryExhausted(text_of(why));
  throw_misuse(op, function == abi.reference ? "reference" : "budget function",
               fmt::format("fails{}: {}", how == Evaluation::given ? "" : " on an altered copy of the inputs",
                           text_of(why)));
}

// Throws if any element of an output is bad.
template <class IsBad>
void refuse_bad_element(const Op& op, const Case& test_case, const Arguments& arguments,
                        std::string_view function, std::string_view what, IsBad is_bad) {
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    if (!is_written(op.access(test_case, operand))) continue;
    const std::vector<double>& values = arguments.tensors[operand];
    const auto bad = std::ranges::find_if(values, is_bad);
    if (bad == values.end()) continue;
    const Axes at = coordinates_at(op.geometry(test_case, operand).shape, bad - values.begin());
    throw_misuse(op, function,
                 fmt::format("{} {}{}", what, test_case.operands[operand].name, describe_coordinates(at)));
  }
}

}  // namespace

std::optional<std::string> call_reference(const Op& op, const ulpfuzz_op& abi, const Case& test_case,
                                          Arguments& arguments, Evaluation how) {
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    if (op.access(test_case, operand) == Access::output)
      std::ranges::fill(arguments.tensors[operand], std::bit_cast<double>(kUnwrittenBits));
  }
  if (auto refusal = call_function(op, abi, abi.reference, test_case, arguments, how)) return refusal;
  refuse_bad_element(op, test_case, arguments, "reference", "does not set",
                     [](double value) { return std::bit_cast<std::uint64_t>(value) == kUnwrittenBits; });
  return std::nullopt;
}

void call_budget(const Op& op, const ulpfuzz_op& abi, const Case& test_case, Arguments& arguments) {
  if (const auto refusal = call_function(op, abi, abi.budget, test_case, arguments, Evaluation::given))
    throw UnsupportedCase("the budget function refuses it: " + *refusal);
  refuse_bad_element(op, test_case, arguments, "budget function", "gives a negative budget for",
                     [](double value) { return value < 0; });
}

}  // namespace ulpfuzz
