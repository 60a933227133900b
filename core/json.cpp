#include "core/json.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "core/files.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz {
namespace {

constexpr std::size_t kLineWidth = 100;

// Python's json module writes these words bare. Returns the length of the one that `text` begins with, or 0.
std::size_t nonfinite_word(std::string_view text) {
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
    if (text.starts_with(word)) return word.size();
  }
  return 0;
}

// Comments and trailing commas become spaces, so that the parser's line and column stay right.
std::string strict_json(std::string text) {
  std::vector<std::size_t> quote_at;
  constexpr std::size_t kNone = std::string::npos;
  std::size_t comma = kNone;
  char previous = '[';
  const auto blank_until = [&](std::size_t& at, std::size_t end) {
    for (; at < std::min(end, text.size()); ++at) text[at] = text[at] == '\n' ? '\n' : ' ';
    --at;
  };
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '#' || text.compare(at, 2, "//") == 0) {
      blank_until(at, text.find_first_of("\r\n", at));
    } else if (text.compare(at, 2, "/*") == 0) {
      const std::size_t end = text.find("*/", at + 2);
      if (end == kNone) throw InputError("a /* comment is never closed");
      blank_until(at, end + 2);
    } else if (text.compare(at, 2, "\xc2\xa0") == 0) {  // a no-break space, pasted from a web page
      blank_until(at, at + 2);
    } else if (letter == '\0') {
      throw InputError("not JSON: it holds binary data");
    } else if (std::strchr(" \t\r\n", letter) == nullptr) {
      if ((letter == '}' || letter == ']') && comma != kNone) text[comma] = ' ';
      comma = letter == ',' && previous != '[' && previous != '{' ? at : kNone;
      previous = letter;
      if (const std::size_t length = nonfinite_word(std::string_view(text).substr(at)); length > 0) {
        quote_at.insert(quote_at.end(), {at, at + length});
        at += length - 1;
      }
      if (letter != '"') continue;
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    }
  }
  std::string result;
  std::size_t copied = 0;
  for (const std::size_t at : quote_at) {
    result.append(text, copied, at - copied).push_back('"');
    copied = at;
  }
  return result.append(text, copied);
}

// A first pass that builds nothing, so that input past a limit costs no memory.
class LimitChecker final : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    if (!open_.back().insert(folded(name)).second) {
      throw InputError(fmt::format("the field {} is given twice", quoted_text(name)));
    }
    if (open_.back().size() > kMostFieldsPerObject) {
      throw InputError(fmt::format("an object is over the limit of {} fields", kMostFieldsPerObject));
    }
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view message = error.what();
    throw InputError(fmt::format("not valid JSON: {:.300}", message.substr(message.find("] ") + 2)));
  }

 private:
  bool enter() {
    if (open_.size() == kDeepestNesting) {
      throw InputError(fmt::format("nesting is over the limit of {} levels", kDeepestNesting));
    }
    open_.emplace_back();
    return true;
  }
  bool leave() {
    open_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> open_;
};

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

Json parse_json(std::string_view text) {
  const std::string clean = strict_json(decoded_text(text));
  if (trimmed(clean).empty()) throw InputError("it is empty");
  LimitChecker checker;
  Json::sax_parse(clean, &checker);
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
