// Counts, times and numbers as people type and read them.
#pragma once

#include <string>
#include <string_view>

#include "core/portable.hpp"

namespace ulpfuzz {

// A whole number from 0 to 2^63 - 1: "4096", "2,097,152", "2.5M", "1e6", "2^21+1", "65535*32", "32MiB".
Index parse_count(std::string_view text);

// Seconds: "90", "90s", "250ms", "1h30m", "2d".
double parse_duration(std::string_view text);

// "0.1", "-1e-5", "0x1.8p3", "inf", "nan".
double parse_real(std::string_view text);

// Whether a text that may be a name or a number is meant as a number.
bool looks_like_real(std::string_view text);

std::string with_commas(Index count);
std::string counted(Index count, std::string_view noun);  // "1 case", "1,024 cases"
std::string describe_bytes(double bytes);
std::string describe_duration(double seconds);

}  // namespace ulpfuzz
