// What people type: JSON in any encoding, numbers, and names.
#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "bench/sweep/inputs.hpp"
#include "check/harness.hpp"
#include "cli/compare_flags.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"
#include "core/recipe_catalog.hpp"
#include "kernels/runtime/catalog.hpp"
#include "tests/parsers/seeds.hpp"

namespace ulpfuzz::test {
namespace {

Seeds json_seeds() {
  Seeds seeds = texts_under("corpus/libraries", ".json");
  const std::string loose =
      "# a\r\n{\"a\":\xc2\xa0[NaN, -Infinity, 1e3,], /* b */ \"\\\"\xc3\xa9\": {},} // c";
  seeds.insert(seeds.end(), {loose, "\xef\xbb\xbf" + loose, as_utf16(loose, true), as_utf16(loose, false),
                             R"([[[[[[[[[[[[[[["\ud83d\ude00 // #", -0.0, null, true]]]]]]]]]]]]]]])"});
  return seeds;
}

bool check_json(std::string_view input) {
  const std::optional<Json> json = accepted([&] { return parse_json(input); });
  if (!json) return false;
  // The JSON library stops at a zero byte.
  if (input.find('\0') == std::string_view::npos && Json::accept(input))
    require_same(*json, Json::parse(input), "strict JSON keeps its meaning");
  const std::string text = readable_text(*json);
  for (const std::string& saved : {text, "\xef\xbb\xbf" + text, as_utf16(text, text.size() % 2 == 0)})
    require_same(*json, parse_json(saved), "it reads back the same in each encoding");
  return true;
}

bool check_count(std::string_view input) {
  const std::optional<Index> count = accepted([&] { return parse_count(input); });
  if (!count) return false;
  require(*count >= 0, "a count is not negative");
  require(parse_count(with_commas(*count)) == *count && count_from(*count) == *count,
          "it reads back the same");
  return true;
}

bool check_duration(std::string_view input) {
  const std::optional<double> seconds = accepted([&] { return parse_duration(input); });
  if (!seconds) return false;
  require(*seconds > 0 && *seconds <= 1e9, "a time is within its limits");
  require(parse_duration(fmt::format("{:.21g}s", *seconds)) == *seconds, "it reads back the same");
  return true;
}

bool check_real(std::string_view input) {
  const std::optional<double> value = accepted([&] { return parse_real(input); });
  if (!value) return false;
  const auto is_same = [&](double other) {
    return std::isnan(*value) ? std::isnan(other)
                              : *value == other && std::signbit(*value) == std::signbit(other);
  };
  require(is_same(std::strtod(std::string(input).c_str(), nullptr)), "the C library reads the same number");
  require(is_same(real_from(parse_json(compact_text(real_to_json(*value))))), "it reads back the same");
  return true;
}

bool check_factor(std::string_view input) {
  const std::optional<double> factor = accepted([&] { return cli::parse_factor(input); });
  if (factor)
    require(*factor >= 1 && cli::parse_factor(fmt::format("{}x", *factor)) == *factor,
            "it reads back the same");
  return factor.has_value();
}

bool check_input_range(std::string_view input) {
  const auto range = accepted([&] { return bench::parse_input_range(input); });
  if (!range) return false;
  const bench::InputRange again = bench::parse_input_range(fmt::format("{}:{}", range->low, range->high));
  require(range->low <= range->high, "a range is not empty");
  require(again.low == range->low && again.high == range->high, "it reads back the same");
  return true;
}

template <class Value>
bool is_name_of(Value (*parse)(std::string_view), std::string_view input) {
  const std::optional<Value> value = accepted([&] { return parse(input); });
  if (value) require(parse(name_of(*value)) == *value, "its name reads back the same");
  return value.has_value();
}

bool check_name(std::string_view input) {
  require(folded(folded(input)) == folded(input), "folding twice changes nothing");
  require(std::ranges::none_of(quoted_text(input), [](unsigned char letter) { return letter < ' '; }),
          "a quotation holds no control character");
  const std::vector<std::string> parts = split(input, ',');
  require(split(fmt::format("{}", fmt::join(parts, ",")), ',') == parts, "a list reads back the same");
  return is_name_of(parse_dtype, input) || is_name_of(parse_order, input) || is_name_of(parse_sign, input) ||
         is_name_of(parse_kind, input) || is_name_of(parse_severity, input) ||
         accepted([&] { return recipe_named(input); }) || accepted([&] { return &find_op(input); });
}

bool check_target_glob(std::string_view input) {
  const auto targets = accepted([&] { return match_targets(input); });
  if (!targets) return false;
  require(!targets->empty(), "a pattern that is taken matches a target");
  for (const Target* target : {targets->front(), targets->back()})
    require(match_targets(target->name) == std::vector{target}, "a target's name matches it alone");
  return true;
}

bool check_signature(std::string_view input) {
  const Harness& harness = harness_for("cpu.matmul");
  const std::optional<Signature> signature = accepted([&] { return harness.parse_signature(input); });
  if (!signature) return false;
  std::string text;
  for (const DType dtype : *signature) text += fmt::format("{},", name_of(dtype));
  require(harness.parse_signature(text) == *signature, "it reads back the same");
  return true;
}

bool check_option(std::string_view input) {
  static const OptionSpec options[] = {{"math", {"default", "tf32", "any-order"}},
                                       {.name = "workspace", .low = 1, .high = Index{1} << 40}};
  return std::ranges::any_of(options, [&](const OptionSpec& option) {
    const std::optional<Index> value = accepted([&] { return option.parse(input); });
    if (value) require(option.parse(option.spell(*value)) == *value, "it reads back the same");
    return value.has_value();
  });
}

const ParserRegistration kTypedText{
    {"json", Syntax::text, 4000, json_seeds, check_json},
    {"count", Syntax::text, 10'000,
     listed({"2,097,152", "2.5M", "1e6", "2^21+1", "65535*32-1", "32MiB", "1_0**2"}), check_count},
    {"duration", Syntax::text, 10'000, listed({"90", "250ms", "1h 30min", "2d", "1.5e-300s"}),
     check_duration},
    {"real", Syntax::text, 10'000, listed({"0.1", "-1e-5", "+0x1.8p3", "inf", "nan", "5e-324"}), check_real},
    {"factor", Syntax::text, 3000, listed({"10%", " 1.5 X"}), check_factor},
    {"input_range", Syntax::text, 3000, listed({"1:2", "-inf : 0x1p-126"}), check_input_range},
    {"name", Syntax::text, 200,
     listed({"Half", "col-major", "negative", "batch-dependent", "hazard", "wide", "sgd"}), check_name},
    {"target_glob", Syntax::text, 200, listed({"cpu.*", "Libm.EXP", "planted.cpu.r?lu.*", "*.[a-m]*"}),
     check_target_glob},
    {"signature", Syntax::text, 3000, listed({"half", "f16, bf16,f32"}), check_signature},
    {"option", Syntax::text, 3000, listed({"TF32", "any_order", "32Mi", "4097"}), check_option}};

}  // namespace
}  // namespace ulpfuzz::test
