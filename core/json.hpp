// Reading JSON as people save it. Only source files include the whole JSON library.
#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "core/error.hpp"
#include "core/portable.hpp"

namespace ulpfuzz {

using Json = nlohmann::ordered_json;
using SharedJson = std::shared_ptr<const Json>;

// The version of every file that ulpfuzz writes, in its "format" field.
constexpr Index kFileFormat = 1;

constexpr Index kLargestJsonFile = Index{16} << 20;
constexpr int kDeepestNesting = 16;
constexpr int kMostFieldsPerObject = 256;

// Accepts a byte order mark (UTF-8 or UTF-16), any line ending, comments, trailing commas, and bare NaN
// and Infinity.
// Refuses a repeated field, and input past the limits above.
Json parse_json(std::string_view text);
Json read_json_file(const std::filesystem::path& path);

// The first string, bare NaN or Infinity, or other character after any spaces and comments. It points into
// `text`, and is empty at its end.
std::string_view first_json_token(std::string_view text);

// Bytes that are not UTF-8, which a path or a library's message may hold, are replaced.
std::string compact_text(const Json& value);
std::string readable_text(const Json& value);

// Refuses a "format" field that this version cannot read.
void check_file_format(const Json& object);

// These accept a JSON number, or a string as core/quantity.hpp reads it.
Index count_from(const Json& value);
Index integer_from(const Json& value, Index low, Index high);
double real_from(const Json& value);

std::string text_from(const Json& value);
const Json& object_from(const Json& value);
const Json& list_from(const Json& value);

// The message of one of the JSON library's errors, without its code.
std::string_view cause_of(const std::exception& error);

// A number, or a string where JSON has no such number.
Json real_to_json(double value);

// Runs `body`, and puts `where` in front of the message of any InputError.
template <class Body>
decltype(auto) within(std::string_view where, Body&& body) {
  try {
    return body();
  } catch (const InputError& error) {
    throw InputError(std::string(where) + ": " + error.what());
  }
}

}  // namespace ulpfuzz
