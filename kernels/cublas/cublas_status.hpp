#pragma once

#include <cublasLt.h>

#include <string>

#include "ulpfuzz/view.hpp"

#define CUBLAS_CALL(function, ...) check(function(__VA_ARGS__), #function)

namespace ulpfuzz::api {

inline void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message = std::string(call) + " gave " + cublasLtGetStatusName(status);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH)
    throw Unsupported(message);
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory(message);
  throw std::runtime_error(message);
}

}  // namespace ulpfuzz::api
