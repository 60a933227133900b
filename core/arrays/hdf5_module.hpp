// HDF5 is read by a module that is loaded at run time, so that ulpfuzz builds and starts without libhdf5.
#pragma once

#include "core/arrays/array_file.hpp"

namespace ulpfuzz {

struct Hdf5Module {
  std::string version;  // of the library
  ArrayFile (*open)(const std::filesystem::path& path);
};

// Throws EnvironmentError if it was not built or cannot be loaded.
const Hdf5Module& hdf5_module();

using Hdf5Entry = const Hdf5Module* (*)();
constexpr const char* kHdf5Entry = "ulpfuzz_hdf5_module";

}  // namespace ulpfuzz
