// Skips a test where there is no GPU.
#pragma once

#include <gtest/gtest.h>

#include "kernels/runtime/catalog.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    const DeviceInfo& gpu = device(DeviceKind::gpu).info();
    if (!gpu.usable()) GTEST_SKIP() << gpu.problem;
  }

  static bool has_module(const std::string& family) {
    return std::ranges::any_of(all_modules(), [&](const ModuleStatus* each) {
      return each->family == family && each->problem.empty();
    });
  }

  // Where the fault is known to be: docs/library-faults.md. There a test that does not see it must fail.
  static bool cublaslt_drops_the_tail() {
    if (!has_module("cublaslt") || device(DeviceKind::gpu).info().compute_capability != 90) return false;
    const std::string_view libraries = find_target("cublaslt.matmul").module.libraries;
    return libraries.find("cuBLASLt 13.1.0") != std::string_view::npos;
  }

  static void expect_no_defect(const std::string& target, const std::string& fields) {
    const Outcome outcome = check_here(R"({"target": ")" + target + R"(", )" + fields + "}");
    if (outcome.status == Status::unsupported && device(DeviceKind::gpu).info().compute_capability != 90)
      return;
    EXPECT_EQ(outcome.status, Status::judged) << target << " " << fields << ": " << outcome.reason;
    EXPECT_FALSE(outcome.has_defect())
        << target << " " << fields << testing::PrintToString(labels(outcome.violations));
    EXPECT_LT(2 * outcome.accuracy.undecided, outcome.accuracy.elements) << target << " " << fields;
  }

  bool has_nvcc() const { return scratch.shell("command -v nvcc").status == 0; }

  Scratch scratch;
};

}  // namespace ulpfuzz::test
