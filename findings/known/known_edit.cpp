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
  std::size_t previous = 0;
  for (auto token = first_json_token(text); !token.empty();
       token = first_json_token({token.end(), text.end()})) {
    const auto at = static_cast<std::size_t>(token.data() - text.data());
    if (token == "]") end = {at, previous};
    previous = at;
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
