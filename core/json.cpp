#include "core/json.hpp"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "core/files.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz {
namespace {

constexpr std::size_t kLineWidth = 100;

// Python's json module writes these bare.
constexpr std::string_view kNonfiniteWords[] = {"NaN", "Infinity", "-Infinity"};

// Comments and trailing commas become spaces, so that the parser's line and column stay right.
std::string strict_json(std::string_view text) {
  std::string strict;
  std::optional<std::size_t> comma;  // where the latest token is, if it is a comma after a value
  std::string_view previous = "[";
  while (true) {
    const std::string_view token = first_json_token(text);
    for (const char letter : std::string_view(text.begin(), token.begin()))
      strict += letter == '\n' ? '\n' : ' ';
    if (token.empty()) return strict;
    if (comma && (token == "}" || token == "]")) strict[*comma] = ' ';
    comma = token == "," && previous != "[" && previous != "{" ? std::optional(strict.size()) : std::nullopt;
    const std::string_view quote = std::ranges::count(kNonfiniteWords, token) > 0 ? "\"" : "";
    strict.append(quote).append(token).append(quote);
    previous = token;
    text = {token.end(), text.end()};
  }
}

// A first pass that keeps no value, so that input past a limit costs no memory.
void check_limits(const std::string& text) {
  using enum Json::parse_event_t;
  std::array<std::set<std::string>, kDeepestNesting> names;  // of the object that is open at each depth
  std::ignore = Json::parse(text, [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (event == object_start || event == array_start) {
      if (depth == kDeepestNesting)
        throw InputError(fmt::format("nesting is over the limit of {} levels", kDeepestNesting));
      names.at(depth).clear();
    } else if (event == key) {
      if (!names.at(depth - 1).insert(folded(text_from(parsed))).second)
        throw InputError(fmt::format("the field {} is given twice", quoted_text(text_from(parsed))));
      if (names.at(depth - 1).size() > kMostFieldsPerObject)
        throw InputError(fmt::format("an object is over the limit of {} fields", kMostFieldsPerObject));
    }
    return false;
  });
}

InputError mistyped(std::string_view expected, const Json& value) {
  return InputError(fmt::format(
      "expected {}, got {}", expected,
      value.is_structured() ? std::string("an ") + value.type_name() : quoted_text(compact_text(value))));
}

std::string number_text(const Json& value) {
  if (!value.is_number() && !value.is_string()) throw mistyped("a number", value);
  return value.is_string() ? value.get<std::string>() : value.dump();
}

// Prints a value on one line if it fits, which keeps a case short enough to read.
// NOLINTNEXTLINE(misc-no-recursion)
std::string indented(const Json& value, const std::string& indent, bool one_line) {
  if (!value.is_structured() || value.empty()) return compact_text(value);
  one_line = one_line || (!indent.empty() && indent.size() + compact_text(value).size() <= kLineWidth - 20);
  const std::string inner = indent + "  ";
  std::string text = value.is_object() ? "{" : "[";
  bool first = true;
  for (const auto& [name, member] : value.items()) {
    if (!first) text += one_line ? ", " : ",";
    first = false;
    if (!one_line) text += "\n" + inner;
    if (value.is_object()) text += compact_text(name) + ": ";
    text += indented(member, inner, one_line);
  }
  return text + (one_line ? "" : "\n" + indent) + (value.is_object() ? "}" : "]");
}

}  // namespace

std::string_view first_json_token(std::string_view text) {
  const auto skip = [&](std::size_t count) { text.remove_prefix(std::min(count, text.size())); };
  for (skip(text.find_first_not_of(" \t\r\n")); !text.empty(); skip(text.find_first_not_of(" \t\r\n"))) {
    if (text.starts_with('#') || text.starts_with("//")) {
      skip(text.find_first_of("\r\n"));
    } else if (text.starts_with("/*")) {
      if (text.find("*/", 2) == std::string_view::npos) throw InputError("a /* comment is never closed");
      skip(text.find("*/", 2) + 2);
    } else if (text.starts_with("\xc2\xa0")) {  // a no-break space, pasted from a web page
      skip(2);
    } else {
      break;
    }
  }
  if (text.starts_with('\0')) throw InputError("not JSON: it holds binary data");
  for (const std::string_view word : kNonfiniteWords) {
    if (text.starts_with(word)) return text.substr(0, word.size());
  }
  if (!text.starts_with('"')) return text.substr(0, 1);
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return text.substr(0, end + 1);
}

Json parse_json(std::string_view text) {
  const std::string clean = strict_json(decoded_text(text));
  if (trimmed(clean).empty()) throw InputError("it is empty");
  try {
    check_limits(clean);
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("not valid JSON: {:.300}", cause_of(error)));
  }
  return Json::parse(clean);
}

Json read_json_file(const std::filesystem::path& path) {
  return parse_json(read_file(path, kLargestJsonFile));
}

std::string compact_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}
std::string readable_text(const Json& value) { return indented(value, "", false) + "\n"; }

void check_file_format(const Json& object) {
  if (!object_from(object).contains("format")) return;
  const Index format = within("format", [&] { return count_from(object["format"]); });
  if (format == 0) throw InputError("format: there is no format 0");
  if (format > kFileFormat) {
    throw InputError(fmt::format("it has format {}, and this ulpfuzz reads up to format {}; upgrade ulpfuzz",
                                 format, kFileFormat));
  }
}

Index count_from(const Json& value) { return parse_count(number_text(value)); }

Index integer_from(const Json& value, Index low, Index high) {
  const std::string text(trimmed(number_text(value)));
  const Index number = text.starts_with('-') && low < 0 ? -parse_count(text.substr(1)) : parse_count(text);
  if (number < low || number > high) {
    throw InputError(fmt::format("{} is outside the limits of {} to {}", with_commas(number),
                                 with_commas(low), with_commas(high)));
  }
  return number;
}

double real_from(const Json& value) {
  return value.is_number() ? value.get<double>() : parse_real(number_text(value));
}

std::string text_from(const Json& value) {
  if (!value.is_string()) throw mistyped("a string", value);
  return value.get<std::string>();
}

const Json& object_from(const Json& value) {
  if (!value.is_object()) throw mistyped("an object in { }", value);
  return value;
}

const Json& list_from(const Json& value) {
  if (!value.is_array()) throw InputError("expected a list in [ ]");
  return value;
}

std::string_view cause_of(const std::exception& error) {
  const std::string_view message = error.what();
  return message.substr(message.find("] ") + 2);
}

Json real_to_json(double value) {
  if (std::isfinite(value)) return value;
  if (std::isnan(value)) return "nan";
  return value > 0 ? "inf" : "-inf";
}

}  // namespace ulpfuzz
