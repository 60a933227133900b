/* What the Python package offers to the worker that runs inside its process. python/ulpfuzz/_native.py
 * mirrors it. The two are shipped together, so this is no promise to other programs. */
#ifndef ULPFUZZ_PYTHON_HOST_H
#define ULPFUZZ_PYTHON_HOST_H

#include "ulpfuzz/plugin.h"

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
typedef struct ulpfuzz_python_host {
  /* JSON in and out; an answer lasts until this thread's next question. A failure is {"error", "status"}. */
  const char* (*ask)(const char* request);

  /* As in ulpfuzz_target, for the target of that number. `watch` is for ulpfuzz_postpone.
   * `poison` is the byte that fills the outputs, or -1 if the call is only timed. */
  int32_t (*supports)(int64_t number, const ulpfuzz_call* call, ulpfuzz_message* why);
  int32_t (*prepare)(int64_t number, const ulpfuzz_call* call, ulpfuzz_contract* contract,
                     ulpfuzz_message* why);
  int32_t (*run)(int64_t number, const ulpfuzz_call* call, void* watch, int32_t poison, ulpfuzz_message* why);

  /* The reference of the op of that number, or its budget function. */
  int32_t (*evaluate)(int64_t number, const ulpfuzz_call* call, int32_t is_budget, ulpfuzz_message* why);
} ulpfuzz_python_host;
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
