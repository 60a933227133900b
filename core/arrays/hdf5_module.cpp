#include "core/arrays/hdf5_module.hpp"

#include <dlfcn.h>

#include "core/error.hpp"
#include "core/private_folder.hpp"

namespace ulpfuzz {

const Hdf5Module& hdf5_module() {
  static const Hdf5Module* const loaded = [] {
    const std::filesystem::path path = private_folder() / "hdf5_arrays.so";
    if (!std::filesystem::exists(path))
      throw EnvironmentError("HDF5 files cannot be read: this build of ulpfuzz was made without libhdf5");
    void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    void* entry = handle != nullptr ? dlsym(handle, kHdf5Entry) : nullptr;
    if (entry == nullptr)  // NOLINTNEXTLINE(concurrency-mt-unsafe): it is per thread
      throw EnvironmentError(std::string("HDF5 files cannot be read: ") + dlerror());
    return reinterpret_cast<Hdf5Entry>(entry)();
  }();
  return *loaded;
}

}  // namespace ulpfuzz
