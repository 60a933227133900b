// A standalone program that makes a case's call and tests for one violation.
#pragma once

#include "findings/finding.hpp"

namespace ulpfuzz {

// What a repro prints, and how it exits, when it sees the bug. It exits with 0 if all is right.
constexpr std::string_view kReproVerdict = "WRONG";
constexpr int kReproShowsBug = 1;

struct ReproSettings {
  std::string name = "repro";  // of the source and the program
  bool passing = false;        // the violation is another case's, and this one should pass the same test
  Index attempts = 1;          // for a failure that does not show every time
  double deadline = 10;        // seconds, after which the call is said to hang
  std::vector<std::string> remarks;  // lines for the opening comment
  EarlierCalls earlier;              // which the program makes first
};

// `program`, after the target's definitions and the includes and helpers that it needs.
std::string standalone_source(const std::string& definitions, const std::string& program, DeviceKind device);

// Writes NAME.cu, .cpp or .py, and a .bin file for any input that no short code gives. Returns the source's
// path. Prepares the target, so it belongs in a worker. Throws UnsupportedCase if the target gives no source.
std::filesystem::path write_repro(const Case& test_case, const Violation& violation,
                                  const std::filesystem::path& folder, const ReproSettings& settings = {});

}  // namespace ulpfuzz
