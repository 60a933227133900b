// The ways in which running a target can end without a result.
#pragma once

#include <stdexcept>

namespace ulpfuzz {

class UnsupportedCase : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class MemoryExhausted : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The target reported an error, and the device still works.
class TargetFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The target wrote past the end of an array that it had allocated itself.
class OwnArrayOverrun : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A kernel faulted. The device is unusable until the process ends.
class DeviceFault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace ulpfuzz
