#pragma once

#include <string>

#include "ulpfuzz/call.hpp"

namespace ulpfuzz::api {

// Calls body(a value of the C++ type, "<its name>") for an f32 or f64 operand.
template <class Body>
void with_host_type(std::int32_t dtype, Body body) {
  if (dtype == ULPFUZZ_F64) {
    body(double{}, std::string("<double>"));
  } else {
    body(float{}, std::string("<float>"));
  }
}

}  // namespace ulpfuzz::api
