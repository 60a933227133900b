#include "kernels/runtime/shared_library.hpp"

#include <dlfcn.h>

#include <cfenv>

#include "core/error.hpp"

namespace ulpfuzz {

void* load_symbol(const std::filesystem::path& library, const char* symbol) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL);
  std::fesetenv(FE_DFL_ENV);  // loading a library that was linked with -ffast-math turns on flush-to-zero
  void* address = handle != nullptr ? dlsym(handle, symbol) : nullptr;
  if (address == nullptr)
    throw EnvironmentError(dlerror());  // NOLINT(concurrency-mt-unsafe): it is per thread
  return address;
}

}  // namespace ulpfuzz
