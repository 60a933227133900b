// What `bench` and `sweep` have in common.
#pragma once

#include <array>
#include <filesystem>
#include <functional>

#include "bench/results/results.hpp"
#include "cli/commands.hpp"
#include "kernels/runtime/target.hpp"

namespace ulpfuzz::cli {

// The targets that the patterns name and that can run here, but for pipelines. Prints what it leaves out.
std::vector<const Target*> targets_to_measure(const std::vector<std::string>& patterns);

// Where --out says that the results go; empty if it was not given. Throws at once if they could not.
std::filesystem::path result_path(const Typed& out);

// The file comes first, as a closed pipe ends the program. If it cannot be written, `print` is still called.
void save_and_print(const std::function<void()>& save, const std::function<void()>& print);

class StatusCounts {
 public:
  void add(bench::RowStatus status) { ++counts_.at(static_cast<std::size_t>(status)); }
  Index of(bench::RowStatus status) const { return counts_.at(static_cast<std::size_t>(status)); }

  Index defects() const { return of(bench::RowStatus::wrong) + of(bench::RowStatus::failed); }
  Index measured() const { return of(bench::RowStatus::ok) + defects(); }

  std::string text() const;  // "12 ok, 1 wrong"

  // Throws if the run is neither clean nor has a defect. `ended_early` is why it did, or empty.
  int exit_status(const std::string& ended_early, bool has_strict_hazards = false) const;

 private:
  std::array<Index, static_cast<std::size_t>(bench::RowStatus::skipped) + 1> counts_{};
};

}  // namespace ulpfuzz::cli
