#include "check/compile/trial_load.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/names.hpp"
#include "core/process.hpp"
#include "core/quantity.hpp"
#include "kernels/runtime/shared_library.hpp"

namespace ulpfuzz {

void load_on_trial(const std::filesystem::path& module, double seconds) {
  constexpr std::size_t kMostShown = 2000;
  const ProgramRun trial = run_program({private_folder() / "ulpfuzz-trial-load", module}, {}, seconds);
  if (trial.out.starts_with(kTrialRefused)) throw InputError(trial.out.substr(kTrialRefused.size()));
  const bool loaded = trial.out == kTrialLoaded;
  if (loaded && trial.succeeded()) return;

  const std::string_view said = trimmed(trial.err);
  throw InputError(
      fmt::format("{}, the process {}; look at the {} of its global objects{}{}",
                  loaded ? "after it has been loaded" : "while it is loaded",
                  trial.overdue ? "hangs for over " + describe_duration(seconds) : trial.ending(),
                  loaded ? "destructors" : "constructors", said.empty() ? "" : ". It printed:\n",
                  said.substr(said.size() - std::min(said.size(), kMostShown))));
}

}  // namespace ulpfuzz
