// Adds to a file of known findings as text, since a parser would drop its comments.
#include <fmt/core.h>

#include "core/files.hpp"
#include "core/names.hpp"
#include "findings/known/known_file.hpp"

namespace ulpfuzz {
namespace {

// Converts `text` to the line endings that `file` has.
std::string with_line_endings_of(std::string_view file, std::string_view text) {
  const std::size_t end = file.find('\r');
  const std::string_view ending = end == std::string_view::npos          ? "\n"
                                  : file.substr(end).starts_with("\r\n") ? "\r\n"
                                                                         : "\r";
  std::string converted;
  for (const char& letter : text) converted += letter == '\n' ? ending : std::string_view(&letter, 1);
  return converted;
}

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
  std::string file = decoded_text(text);
  const auto [bracket, last_token] = find_list_end(file);
  const std::size_t line = file.find_last_not_of(" \t", bracket - 1) + 1;
  if (file[line - 1] == '\n' || file[line - 1] == '\r') {
    file.insert(line, with_line_endings_of(file, entries));
  } else {
    file.insert(bracket, with_line_endings_of(file, fmt::format("\n{}  ", entries)));
  }
  if (file[last_token] == '}') file.insert(last_token + 1, ",");
  return file;
}

}  // namespace ulpfuzz
