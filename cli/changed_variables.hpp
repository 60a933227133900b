// A finding may seem fixed only because a variable such as TORCH_ALLOW_TF32_CUBLAS_OVERRIDE has changed.
#pragma once

#include <filesystem>
#include <string>

namespace ulpfuzz::cli {

// Such as "; it was found with 'NVIDIA_TF32_OVERRIDE=1', which is now unset". Empty if the variables that the
// finding records are as they were.
std::string describe_changed_variables(const std::filesystem::path& finding);

}  // namespace ulpfuzz::cli
