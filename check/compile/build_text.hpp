// Reading the texts of a build: flags as people write them, and the files that a compiler says it read.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ulpfuzz {

// Splits at spaces, honouring a shell's quotes and backslashes but expanding nothing. Throws InputError.
std::vector<std::string> split_flags(std::string_view text);

// From every line that begins "// ulpfuzz-flags:". Throws InputError, naming the line.
std::vector<std::string> flags_in_comments(std::string_view source);

// The prerequisites in the Make rules that -MM prints.
std::vector<std::string> files_in_rules(std::string_view rules);

}  // namespace ulpfuzz
