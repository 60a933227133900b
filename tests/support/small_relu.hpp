// The source of a user's module with one target, a relu. It is in C and takes only small sizes, so that it is
// quick to build and to search.
#pragma once

#include <string>

namespace ulpfuzz::test {

// `change` is a statement that follows each `out[i] = relu`, and may use `cols`. `on_load` runs when the
// module is loaded.
inline std::string small_relu_in_c(const std::string& change, const std::string& on_load = "") {
  return R"(
#include <stdio.h>
#include <ulpfuzz/plugin.h>
static int prepare(const void* self, const ulpfuzz_call* call, ulpfuzz_prepared* out, ulpfuzz_message* why) { return 0; }
static int run(void* plan, const ulpfuzz_call* call, ulpfuzz_message* why) {
  const float* x = call->operands[0]->data;
  float* out = call->operands[1]->data;
  const long rows = call->operands[0]->shape[0], cols = call->operands[0]->shape[1];
  for (long i = 0; i < rows * cols; ++i) {
    out[i] = x[i] < 0 ? 0 : x[i];
    )" + change +
         R"(
  }
  return 0;
}
const ulpfuzz_module* ulpfuzz_module_entry(uint32_t version, ulpfuzz_message* why) {
  static const char* const dtypes[] = {"f32", 0};
  static const ulpfuzz_limit rows = {sizeof rows, .dim = "rows", .high = 64}, cols = {sizeof cols, .dim = "cols", .high = 64};
  static const ulpfuzz_limit* const limits[] = {&rows, &cols, 0};
  static const ulpfuzz_target relu = {sizeof relu, .name = "relu", .op = "relu", .dtypes = dtypes, .prepare = prepare, .run = run, .limits = limits};
  static const ulpfuzz_target* const targets[] = {&relu, 0};
  static const ulpfuzz_module module = {sizeof module, ULPFUZZ_ABI_VERSION, targets};
  )" + on_load +
         R"(
  return &module;
}
)";
}

}  // namespace ulpfuzz::test
