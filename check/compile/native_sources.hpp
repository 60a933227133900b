// Targets in users' CUDA, C++ and C files, and in the modules that they have built.
#pragma once

#include <string>

#include "check/compile/module_build.hpp"
#include "kernels/runtime/target.hpp"

namespace ulpfuzz {

// Null unless the target came from such a file.
const ModuleBuild* build_of(const Target& target);

// A "NAME=VALUE" for a worker's environment. It makes the worker load the same builds as this process, even
// if the user has edited their files since.
std::string builds_variable();

}  // namespace ulpfuzz
