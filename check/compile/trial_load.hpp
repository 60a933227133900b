// Loading a module runs its code, which may crash or hang, so a throwaway process tries it first.
#pragma once

#include <filesystem>
#include <string_view>

namespace ulpfuzz {

// What ulpfuzz-trial-load prints begins with one of these.
constexpr std::string_view kTrialLoaded = "loaded";
constexpr std::string_view kTrialRefused = "refused: ";

// Throws InputError, naming the cause, unless the module loads and lets the process end.
void load_on_trial(const std::filesystem::path& module, double seconds = 60);

}  // namespace ulpfuzz
