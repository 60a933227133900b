// Which target is the fastest of those that are accurate enough. A wrong one is never ranked.
#pragma once

#include <map>
#include <span>

#include "bench/results/results.hpp"

namespace ulpfuzz::bench {

struct Demand {
  std::optional<double> max_ulp;
  std::optional<double> p99_ulp;
  std::optional<double> mean_ulp;
  bool deterministic = false;  // it promises to repeat, and did

  bool is_met_by(const Row& row) const;
};

struct Entry {
  std::size_t file = 0;
  const Row* row = nullptr;
  bool meets_demand = false;
  bool on_front = false;  // on the Pareto front of time and mean error
};

// The rows, of every file, that compute one thing from the same values.
struct CaseRanking {
  std::vector<Entry> ranked;     // the fastest first
  std::vector<Entry> defective;  // wrong on this case or on another

  const Row& example() const { return *(ranked.empty() ? defective : ranked).front().row; }

  // The fastest that meets the demand, in one file or in any, other than `except`. Null if there is none.
  const Entry* fastest(std::optional<std::size_t> file = {}, const Entry* except = nullptr) const;
};

// One target with one set of options, in one file, that meets the demand on every case that it ran.
struct Contender {
  Entry entry;  // from any one of its cases
  Index wins = 0;
  double relative_time = 1;                    // the geometric mean of its time over each case's fastest
  std::map<std::string_view, double> seconds;  // by the hash of the inputs

  Index cases() const { return std::ssize(seconds); }

  // The geometric mean over the cases that both ran, if there are any.
  std::optional<double> time_over(const Contender& other) const;
};

struct OpRanking {
  std::string op;
  std::string dtype;
  std::vector<CaseRanking> cases;
  std::vector<Contender> contenders;  // those that ran the most cases first, and of those the fastest
};

// By op and dtype, with cases in the order of the files. It points into the rows.
std::vector<OpRanking> rank_targets(std::span<const std::span<const Row>> files, const Demand& demand);

}  // namespace ulpfuzz::bench
