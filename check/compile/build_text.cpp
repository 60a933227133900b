#include "check/compile/build_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "core/json.hpp"
#include "core/names.hpp"

namespace ulpfuzz {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kFlagsLabel = "ulpfuzz_flags";

// What follows the label, if the line has one.
std::optional<std::string_view> flags_on_line(std::string_view line) {
  line = trimmed(line);
  const std::size_t colon = line.find(':');
  if (!line.starts_with("//") || colon == std::string_view::npos) return std::nullopt;
  const std::size_t label = line.find_first_not_of('/');
  if (folded(line.substr(label, colon - label)) != kFlagsLabel) return std::nullopt;
  return line.substr(colon + 1);
}

}  // namespace

std::vector<std::string> split_flags(std::string_view text) {
  std::vector<std::string> flags;
  std::string flag;
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    const bool escapes = letter == '\\' && quote != '\'' && at + 1 < text.size() &&
                         (quote == 0 || text[at + 1] == '"' || text[at + 1] == '\\');
    if (escapes) {
      flag += text[++at];
    } else if (letter == (quote != 0 ? quote : '"') || (quote == 0 && letter == '\'')) {
      quote = quote != 0 ? '\0' : letter;
    } else if (quote != 0 || (letter != ' ' && (letter < '\t' || letter > '\r'))) {
      flag += letter;
    } else if (!flag.empty()) {
      flags.push_back(std::exchange(flag, ""));
    }
  }
  if (quote != 0) throw InputError(fmt::format("a {} is never closed", quote));
  if (!flag.empty()) flags.push_back(flag);
  return flags;
}

std::vector<std::string> flags_in_comments(std::string_view source) {
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  std::vector<std::string> flags;
  for (Index number = 1; !source.empty(); ++number) {
    const std::size_t end = std::min(source.find_first_of("\r\n"), source.size());
    if (const std::optional<std::string_view> text = flags_on_line(source.substr(0, end))) {
      std::ranges::move(
          within(fmt::format("line {}: ulpfuzz-flags", number), [&] { return split_flags(*text); }),
          std::back_inserter(flags));
    }
    source.remove_prefix(std::min(end + (source.substr(end, 2) == "\r\n" ? 2 : 1), source.size()));
  }
  return flags;
}

std::vector<std::string> files_in_rules(std::string_view rules) {
  std::vector<std::string> files;
  std::string word;
  bool past_colon = false;
  const auto end_word = [&] {
    if (past_colon && !word.empty()) files.push_back(word);
    past_colon = past_colon || word.ends_with(':');
    word.clear();
  };
  for (std::size_t at = 0; at < rules.size(); ++at) {
    const std::string_view pair = rules.substr(at, 2);
    if (pair == "\\ " || pair == "\\\t" || pair == "\\#" || pair == "\\:" || pair == "$$") {
      word += rules[++at];
    } else if (pair == "\\\n") {
      end_word();
      ++at;
    } else if (rules[at] == ' ' || rules[at] == '\t' || rules[at] == '\n') {
      end_word();
      past_colon = past_colon && rules[at] != '\n';
    } else {
      word += rules[at];
    }
  }
  end_word();
  return files;
}

}  // namespace ulpfuzz
