#include "kernels/runtime/target.hpp"

#include <fmt/core.h>

#include <cstring>

#include "core/names.hpp"
#include "core/quantity.hpp"
#include "kernels/runtime/abi_structs.hpp"
#include "kernels/runtime/shared_library.hpp"

namespace ulpfuzz {
namespace {

std::vector<std::string> strings_of(const char* const* list) {
  const auto items = items_of(list);
  return {items.begin(), items.end()};
}

OptionSpec read_option(const ulpfuzz_option& abi) {
  if (abi.name == nullptr) throw EnvironmentError("an option has no name");
  OptionSpec option{abi.name, strings_of(abi.choices), abi.low, abi.high, abi.fallback};
  if (!option.choices.empty()) {
    option.low = 0;
    option.high = std::ssize(option.choices) - 1;
  }
  if (option.low < 0 || option.default_value < option.low || option.default_value > option.high) {
    throw EnvironmentError(
        fmt::format("option {} needs 0 <= low <= fallback <= high", quoted_text(option.name)));
  }
  return option;
}

DimLimit read_limit(const ulpfuzz_limit& abi) {
  if (abi.dim == nullptr) throw EnvironmentError("a limit names no dim");
  const Index choices = abi.one_of != nullptr ? std::max<Index>(abi.one_of_count, 0) : 0;
  return {abi.dim,
          abi.low,
          abi.high,
          abi.multiple_of,
          abi.power_of_two != 0,
          {abi.one_of, abi.one_of + choices},
          abi.equal_to != nullptr ? abi.equal_to : ""};
}

TargetLimits read_limits(const ulpfuzz_target& abi) {
  TargetLimits limits{.fixed_attributes = strings_of(abi.fixed_attributes),
                      .needed_operands = strings_of(abi.needed_operands),
                      .unused_operands = strings_of(abi.unused_operands),
                      .in_place = strings_of(abi.in_place)};
  for (const ulpfuzz_limit* limit : items_of(abi.limits))
    limits.dims.push_back(read_limit(sized_copy(limit)));
  return limits;
}

Target read_target(const ulpfuzz_target& abi, const ulpfuzz_module& module) {
  if (abi.name == nullptr || abi.op == nullptr || abi.prepare == nullptr || abi.run == nullptr ||
      items_of(abi.dtypes).empty() || (abi.device != ULPFUZZ_CPU && abi.device != ULPFUZZ_CUDA)) {
    throw EnvironmentError("a target needs a name, an op, a device, a dtype, `prepare` and `run`");
  }
  Target target{.name = abi.name,
                .op = abi.op,
                .summary = abi.summary != nullptr ? abi.summary : "",
                .device = abi.device == ULPFUZZ_CUDA ? DeviceKind::gpu : DeviceKind::cpu,
                .dtypes = strings_of(abi.dtypes),
                .abi = abi,
                .module = module,
                .limits = read_limits(abi)};
  for (const ulpfuzz_option* option : items_of(abi.options))
    target.options.push_back(read_option(sized_copy(option)));
  return target;
}

}  // namespace

Index OptionSpec::parse(std::string_view text) const {
  if (!choices.empty()) return static_cast<Index>(find_name("value", text, choices));
  const Index value = parse_count(text);
  if (value < low || value > high) {
    throw InputError(fmt::format("{} is outside the limits of {} to {}", with_commas(value), with_commas(low),
                                 with_commas(high)));
  }
  return value;
}

std::string OptionSpec::spell(Index value) const {
  if (!choices.empty()) return choices[value];
  constexpr Index kMebibyte = Index{1} << 20;
  return value > 0 && value % kMebibyte == 0 ? fmt::format("{}Mi", value / kMebibyte) : std::to_string(value);
}

std::optional<Algorithm> Target::algorithm_shown_by(const std::vector<Launch>& launches) const {
  if (algorithm_signs.empty() || launches.empty()) return std::nullopt;
  for (const AlgorithmSign& sign : algorithm_signs) {
    const auto shows = [&](const Launch& each) {
      return each.kernel.find(sign.in_name) != std::string::npos;
    };
    if (std::ranges::any_of(launches, shows)) return sign.algorithm;
  }
  return Algorithm::direct;
}

bool Target::takes(const Layout& layout) const {
  const auto fits = [&](bool used, unsigned feature) { return !used || (abi.layouts & feature) != 0; };
  return fits(layout.order != Order::row || layout.has_strides(), ULPFUZZ_PERMUTED) &&
         fits(layout.is_padded(), ULPFUZZ_PADDED) &&
         fits(layout.step != 1 || layout.has_strides(), ULPFUZZ_STEPPED) &&
         fits(layout.broadcast != 0 || std::ranges::count(layout.strides, 0) > 0, ULPFUZZ_BROADCAST) &&
         fits(layout.offset != 0, ULPFUZZ_OFFSET);
}

std::vector<Target> read_module(const ulpfuzz_module& module) {
  const ulpfuzz_module copy = sized_copy(&module);
  if (copy.abi_version != ULPFUZZ_ABI_VERSION) {
    throw EnvironmentError(
        fmt::format("it was built for plug-in ABI {}, and this ulpfuzz has ABI {}; rebuild it",
                    copy.abi_version, ULPFUZZ_ABI_VERSION));
  }
  std::vector<Target> targets;
  for (const ulpfuzz_target* target : items_of(copy.targets))
    targets.push_back(read_target(sized_copy(target), copy));
  return targets;
}

std::vector<Target> load_module(const std::filesystem::path& file) {
  const auto entry =
      reinterpret_cast<decltype(&ulpfuzz_module_entry)>(load_symbol(file, "ulpfuzz_module_entry"));
  ulpfuzz_message why{};
  const ulpfuzz_module* module = entry(ULPFUZZ_ABI_VERSION, &why);
  if (module == nullptr) throw EnvironmentError("it refuses to load: " + text_of(why));
  return read_module(*module);
}

std::string text_of(const ulpfuzz_message& message) {
  return {message.text, strnlen(message.text, sizeof message.text)};
}

}  // namespace ulpfuzz
