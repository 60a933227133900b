// Compiler flags, and what a compiler prints of the files that it read.
#include <algorithm>

#include "check/compile/build_text.hpp"
#include "core/files.hpp"
#include "tests/parsers/seeds.hpp"

namespace ulpfuzz::test {
namespace {

bool reads_back_as_flags(const std::optional<std::vector<std::string>>& flags) {
  if (!flags) return false;
  std::string text;
  for (const std::string& flag : *flags) text += shell_word(flag) + " ";
  require(split_flags(text) == *flags, "it reads back the same");
  return true;
}

bool check_compiler_flags(std::string_view input) {
  return reads_back_as_flags(accepted([&] { return split_flags(input); }));
}

bool check_flag_comments(std::string_view input) {
  return reads_back_as_flags(accepted([&] { return flags_in_comments(input); }));
}

bool check_make_rules(std::string_view input) {
  const std::vector<std::string> files = files_in_rules(input);
  const auto is_one_name = [](const std::string& file) {
    return !file.empty() && file.find('\n') == std::string::npos;
  };
  require(std::ranges::all_of(files, is_one_name), "each file has a name of one line");
  return !files.empty();
}

const ParserRegistration kBuildTexts{
    {"compiler_flags", Syntax::text, 3000, listed({"-I 'a b' -DX=\"c \\\" d\" e\\ f"}), check_compiler_flags},
    {"flag_comments", Syntax::text, 3000,
     listed({"\xef\xbb\xbf// ulpfuzz-flags: -O3\r\nint a;\r  /// Ulpfuzz_Flags : '-lm'\n"}),
     check_flag_comments},
    {"make_rules", Syntax::text, 3000, listed({"k.o : k.cu \\\n  a\\ b.h $$c\\#.h\nl.o: l.c\n"}),
     check_make_rules}};

}  // namespace
}  // namespace ulpfuzz::test
