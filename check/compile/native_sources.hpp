// Targets in users' CUDA, C++ and C files, and in the modules that they have built.
#pragma once

#include <string>

#include "check/compile/module_build.hpp"
#include "kernels/runtime/target.hpp"

namespace ulpfuzz {

// Null unless the target came from such a file.
const ModuleBuild* build_of(const Target& target);

// "NAME=VALUE" for a worker's environment, by which it loads the builds that this process has loaded,
// whatever has become of their files since.
std::string builds_variable();

}  // namespace ulpfuzz
