// Adds to a file of known findings as text, since a parser would drop its comments.
#include <fmt/core.h>

#include "core/names.hpp"
#include "findings/known/known_file.hpp"

namespace ulpfuzz {
namespace {

// The file with one byte for each of its code units, so that positions carry over.
class EncodedText {
 public:
  explicit EncodedText(std::string_view bytes)
      : bytes_(bytes),
        big_endian_(bytes.starts_with("\xfe\xff")),
        wide_(big_endian_ || bytes.starts_with("\xff\xfe")) {
    for (std::size_t at = 0; at + width() <= bytes.size(); at += width()) {
      const char low = bytes[at + (big_endian_ ? 1 : 0)];
      const bool is_ascii = !wide_ || (bytes[at + (big_endian_ ? 0 : 1)] == 0 && (low & 0x80) == 0);
      units_ += is_ascii ? low : '?';
    }
  }

  const std::string& units() const { return units_; }
  const std::string& bytes() const { return bytes_; }

  // Positions are those of the text as it was, so later ones must come first.
  void insert(std::size_t at, std::string_view ascii) {
    const bool has_returns = units_.find('\r') != std::string::npos;
    const bool has_feeds = !has_returns || units_.find('\n') != std::string::npos;
    std::string encoded;
    const auto put = [&](char letter) {
      if (big_endian_) encoded += '\0';
      encoded += letter;
      if (wide_ && !big_endian_) encoded += '\0';
    };
    for (const char letter : ascii) {
      if (letter == '\n' && has_returns) put('\r');
      if (letter != '\n' || has_feeds) put(letter);
    }
    bytes_.insert(at * width(), encoded);
  }

 private:
  std::size_t width() const { return wide_ ? 2 : 1; }

  std::string bytes_;
  bool big_endian_;
  bool wide_;
  std::string units_;
};

struct ListEnd {
  std::size_t bracket = 0;
  std::size_t last_token = 0;  // before it: '[', ',' or '}'
};

// In a valid file, the list of entries is the last one to close.
ListEnd find_list_end(std::string_view text) {
  ListEnd end;
  std::size_t token = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    if (rest.starts_with('#') || rest.starts_with("//")) {
      at = std::min(text.find_first_of("\r\n", at), text.size());
    } else if (rest.starts_with("/*")) {
      at = std::min(text.find("*/", at + 2), text.size()) + 1;
    } else if (rest.starts_with('"')) {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (rest.starts_with(']')) {
      end = {at, token};
    } else if (std::string_view("[,}").find(text[at]) != std::string_view::npos) {
      token = at;
    }
  }
  return end;
}

}  // namespace

std::string with_entries_added(std::string_view text, std::string_view entries) {
  if (trimmed(text).empty()) {
    return fmt::format(
        "// Findings that are accepted, each with its reason. `ulpfuzz fuzz --known FILE` fails only on "
        "others.\n"
        "{{\n  \"format\": {},\n  \"known\": [\n{}  ]\n}}\n",
        kFileFormat, entries);
  }
  parse_known_findings(text, true);
  EncodedText file(text);
  const std::string& units = file.units();
  const auto [bracket, last_token] = find_list_end(units);
  const std::size_t line = units.find_last_not_of(" \t", bracket - 1) + 1;
  if (units[line - 1] == '\n' || units[line - 1] == '\r') {
    file.insert(line, entries);
  } else {
    file.insert(bracket, fmt::format("\n{}  ", entries));
  }
  if (units[last_token] == '}') file.insert(last_token + 1, ",");
  return file.bytes();
}

}  // namespace ulpfuzz
