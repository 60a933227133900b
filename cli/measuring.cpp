#include "cli/measuring.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "check/harness.hpp"
#include "core/files.hpp"
#include "core/quantity.hpp"
#include "fuzz/search/selection.hpp"

namespace ulpfuzz::cli {

std::vector<const Target*> targets_to_measure(const std::vector<std::string>& patterns) {
  Selection selection = select_targets(patterns);
  if (patterns.empty() && !selection.uses_gpu) {
    selection.notices = {
        fmt::format("No GPU ({}): measuring the CPU targets.", device(DeviceKind::gpu).info().problem)};
  }
  for (const std::string& notice : selection.notices) fmt::print(stderr, "{}\n", notice);
  std::erase_if(selection.targets,
                [](const Target* target) { return Harness(*target).pipeline() != nullptr; });
  if (selection.targets.empty()) throw InputError("a pipeline is many calls; name the targets of its stages");
  return selection.targets;
}

std::filesystem::path result_path(const Typed& out) {
  if (!out) return {};
  if (out->empty()) throw InputError("--out: the file's name is empty");
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(*out, error);
  if (*out == "-" || out->ends_with('/') || (exists(status) && !is_regular_file(status)))
    throw InputError(fmt::format("--out: {} is not a plain file; --json prints the results", *out));
  if (!status_known(status) || (exists(status) && access(out->c_str(), W_OK) != 0))
    throw InputError(
        fmt::format("--out: cannot write {}: {}", *out, error ? error.message() : errno_message()));
  // Links are resolved, because the rename that writes the file would replace the link itself. A loop of
  // links has no status, and was refused above.
  std::filesystem::path path = *out;
  while (is_symlink(path, error)) path = path.parent_path() / read_symlink(path);
  const std::filesystem::path folder = path.has_parent_path() ? path.parent_path() : ".";
  std::filesystem::create_directories(folder, error);
  if (error || access(folder.c_str(), W_OK) != 0)
    throw InputError(fmt::format("--out: cannot write in {}: {}", folder.string(),
                                 error ? error.message() : errno_message()));
  return path;
}

void save_and_print(const std::function<void()>& save, const std::function<void()>& print) {
  std::exception_ptr failure;
  try {
    save();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  print();
  if (failure) std::rethrow_exception(failure);
}

std::string StatusCounts::text() const {
  std::string text;
  for (std::size_t i = 0; i < counts_.size(); ++i) {
    if (counts_[i] == 0) continue;
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", with_commas(counts_[i]),
                        name_of(static_cast<bench::RowStatus>(i)));
  }
  return text;
}

int StatusCounts::exit_status(const std::string& ended_early, bool has_strict_hazards) const {
  if (defects() > 0 || has_strict_hazards) {
    if (!ended_early.empty()) fmt::print(stderr, "The run ended early: {}.\n", ended_early);
    return kExitFindings;
  }
  if (!ended_early.empty()) throw EnvironmentError(ended_early);
  if (const Index skipped = of(bench::RowStatus::skipped); skipped > 0)
    throw EnvironmentError(counted(skipped, "row") + " could not be measured");
  if (measured() == 0) throw InputError("nothing was measured: no target supports what was asked");
  return kExitClean;
}

}  // namespace ulpfuzz::cli
