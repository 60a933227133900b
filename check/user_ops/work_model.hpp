// How the work of a user's op grows with its dims. Its shapes do not say: a table that is looked up and one
// that is multiplied look alike, and so do a softmax and an attention over one length. So its reference is
// timed.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "check/limits/limits.hpp"
#include "check/user_ops/description.hpp"

namespace ulpfuzz {

class WorkModel {
 public:
  // The processor seconds of one call of the reference. Nothing if it cannot be called with those dims.
  using Timer = std::function<std::optional<double>(const Case&)>;

  struct Estimate {
    double terms = 0;          // multiply-adds, or the like
    double intermediates = 0;  // elements of arrays that no operand is as large as, such as scores
  };

  explicit WorkModel(const OpDescription& op);

  // Until it has been measured, only dims that share an operand are taken to multiply.
  Estimate estimate(const Case& test_case) const;

  // Only the first call does anything. The timings decide nothing but whether two dims multiply, by a wide
  // margin, so a search still repeats.
  void measure(const Case& usual, const Limits& limits, const Timer& timer);

 private:
  using DimSet = std::uint64_t;

  // Dims that all multiply one another, as nested loops do.
  struct Nest {
    DimSet dims = 0;
    DimSet squared = 0;
    bool has_intermediates = false;
  };

  // For each dim: those that it multiplies, and of those the ones that it shares no operand with.
  struct Links {
    std::vector<DimSet> all;
    std::vector<DimSet> hidden;
  };

  static std::vector<Nest> nests_of(const Links& links);
  Links measured_links(const Case& usual, const Limits& limits, const Timer& timer) const;

  const OpDescription& op_;
  std::vector<DimSet> in_one_operand_;  // for each dim, those on its operands' other axes
  std::vector<DimSet> in_one_axis_;
  DimSet innermost_ = 0;  // of the first operand
  std::vector<Nest> assumed_;
  std::vector<Nest> measured_;
  std::once_flag once_;
  std::atomic<bool> is_measured_ = false;
};

}  // namespace ulpfuzz
