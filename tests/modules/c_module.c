/* Its target's struct ends before `source`, as that of a module built for an older header would. */
#include <stddef.h>

#include "ulpfuzz/plugin.h"

static int32_t prepare(const void* self, const ulpfuzz_call* call, ulpfuzz_prepared* prepared,
                       ulpfuzz_message* why) {
  (void)self, (void)call, (void)why;
  prepared->contract->ulp_limit = 0;
  return ULPFUZZ_OK;
}

static int32_t run(void* plan, const ulpfuzz_call* call, ulpfuzz_message* why) {
  (void)plan, (void)why;
  const float* x = call->operands[0]->data;
  float* out = call->operands[1]->data;
  for (int64_t i = 0; i < call->operands[0]->shape[0] * call->operands[0]->shape[1]; ++i)
    out[i] = x[i] < 0 ? 0 : x[i];
  return ULPFUZZ_OK;
}

static void beyond_the_size(void* plan) {
  (void)plan;
  __builtin_trap();
}

const ulpfuzz_module* ulpfuzz_module_entry(uint32_t host_abi_version, ulpfuzz_message* why) {
  (void)host_abi_version, (void)why;
  static const char* const dtypes[] = {"f32", NULL};
  static const ulpfuzz_target relu = {.size = offsetof(ulpfuzz_target, source),
                                      .name = "c.relu",
                                      .op = "relu",
                                      .dtypes = dtypes,
                                      .prepare = prepare,
                                      .run = run,
                                      .release = beyond_the_size};
  static const ulpfuzz_target* const targets[] = {&relu, NULL};
  static const ulpfuzz_module module = {
      .size = sizeof module, .abi_version = ULPFUZZ_ABI_VERSION, .targets = targets};
  return &module;
}
