// Cuts a target's embedded text down to what one call needs.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace ulpfuzz {

struct Definitions {
  std::set<std::string> includes;  // whole lines, for the top of the file
  std::string text;
};

// Drops the functions, types, constants and macros that `user` does not reach, and any that are repeated.
// What it does not understand, it keeps.
Definitions needed_definitions(std::string_view text, std::string_view user);

// Whether the code, outside its comments and strings, has this identifier.
bool mentions(std::string_view code, std::string_view identifier);

}  // namespace ulpfuzz
