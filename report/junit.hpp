// The results of `replay` as JUnit XML, which CI systems read.
#pragma once

#include <string>
#include <vector>

#include "core/portable.hpp"

namespace ulpfuzz {

constexpr std::string_view kNotChecked = "not checked";
constexpr std::string_view kUnconfirmed = "unconfirmed";

struct Replayed {
  std::string path;
  std::string target;
  std::string_view status;
  std::string detail;
  bool fails_the_run = false;
  double seconds = 0;
  Index checks = 0;
  std::string source;
};

std::string junit_xml(const std::vector<Replayed>& results);

}  // namespace ulpfuzz
