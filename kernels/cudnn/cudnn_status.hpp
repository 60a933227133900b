#pragma once

#include <cudnn.h>

#include <string>

#include "ulpfuzz/view.hpp"

#define CUDNN_CALL(function, ...) check(function(__VA_ARGS__), #function)

namespace ulpfuzz::api {

inline void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const std::string message = std::string(call) + " gave " + cudnnGetErrorString(status);
  // cuDNN also says BAD_PARAM of sizes that it does not take. Either way it has computed nothing.
  const int category = CUDNN_STATUS_CATEGORY(status);
  if (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM)
    throw Unsupported(message);
  constexpr int kSublibraryLoadingFailed = 1008;  // headers before 9.2 have no name for it
  if (status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH || status == kSublibraryLoadingFailed)
    throw Unsupported(message + "; check how cuDNN is installed");
  if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    throw OutOfMemory(message);
  }
  throw std::runtime_error(message);
}

}  // namespace ulpfuzz::api
