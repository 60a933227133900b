// What `bench` and `sweep` have in common.
#pragma once

#include <array>
#include <filesystem>
#include <functional>

#include "bench/results/results.hpp"
#include "cli/commands.hpp"
#include "kernels/runtime/target.hpp"

namespace ulpfuzz::cli {

// The targets that match the patterns and can run here, except pipelines. Prints what it leaves out.
std::vector<const Target*> targets_to_measure(const std::vector<std::string>& patterns);

// The file that --out names, or an empty path. Throws if it cannot be written, so that no measuring is
// wasted.
std::filesystem::path result_path(const Typed& out);

// Saves before printing, because a closed pipe ends the program. If saving fails, it still prints and then
// rethrows.
void save_and_print(const std::function<void()>& save, const std::function<void()>& print);

class StatusCounts {
 public:
  void add(bench::RowStatus status) { ++counts_.at(static_cast<std::size_t>(status)); }
  Index of(bench::RowStatus status) const { return counts_.at(static_cast<std::size_t>(status)); }

  Index defects() const { return of(bench::RowStatus::wrong) + of(bench::RowStatus::failed); }
  Index measured() const { return of(bench::RowStatus::ok) + defects(); }

  std::string text() const;  // "12 ok, 1 wrong"

  // Throws if no defect was found but the run was incomplete. `ended_early` is the reason, or empty.
  int exit_status(const std::string& ended_early, bool has_strict_hazards = false) const;

 private:
  std::array<Index, static_cast<std::size_t>(bench::RowStatus::skipped) + 1> counts_{};
};

}  // namespace ulpfuzz::cli
