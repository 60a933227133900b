#pragma once

#include <cfenv>

namespace ulpfuzz {

// Sets the default floating-point mode, which the reference needs, and afterwards restores the user's, such
// as flush-to-zero.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&users_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { std::fesetenv(&users_); }

 private:
  std::fenv_t users_{};
};

}  // namespace ulpfuzz
