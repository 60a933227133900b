// A target's declared limits on the dims, attributes and operands of its cases.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "kernels/runtime/target.hpp"
#include "reference/op/op.hpp"

namespace ulpfuzz {

// The sizes that one dim may have. At least one of them is above 0.
class AllowedSizes {
 public:
  // Throws InputError if no size would be left.
  void narrow(const DimLimit& limit);

  bool allows(Index size) const { return nearest_above(size) == size; }
  bool allows_all() const { return *this == AllowedSizes{}; }
  Index smallest() const { return low_; }
  Index largest() const { return high_; }

  // `size` itself if it is allowed. Where there is none on that side, the nearest on the other.
  Index nearest_above(Index size) const;
  Index nearest_below(Index size) const;

  // Empty unless the sizes are few enough to list.
  const std::vector<Index>& choices() const { return choices_; }

  // Neighbouring sizes have neighbouring ranks, so a search can step through them. Size 0 has rank 0.
  Index rank_of(Index size) const;
  std::optional<Index> size_at(Index rank) const;

  // A phrase that completes "cols must be".
  std::string describe() const;

  bool operator==(const AllowedSizes&) const = default;

 private:
  static constexpr Index kUnbounded = std::numeric_limits<Index>::max();

  Index low_ = 0;  // this and the next are allowed sizes
  Index high_ = kUnbounded;
  Index multiple_ = 1;
  std::vector<Index> choices_;  // ascending
};

// A declared list may hold names, "*" for all, "NAME?" to exempt one from that, and "ATTRIBUTE=VALUE".
class Limits {
 public:
  // Throws InputError for a name that the op lacks, and for limits that contradict each other.
  Limits(const TargetLimits& declared, const OpSchema& op);

  bool limits_dims() const { return limits_dims_; }
  const AllowedSizes& sizes(std::size_t dim) const { return sizes_[leaders_[dim]]; }

  // The first of the dims that must equal this one.
  std::size_t leader_of(std::size_t dim) const { return leaders_[dim]; }
  bool is_tied(std::size_t dim) const;

  // Sets the dim, and all the dims that must equal it.
  void set_extent(Case& test_case, std::size_t dim, Index extent) const;

  // Moves each dim up to a size that is allowed. Dims that must be equal follow the smallest of them.
  void snap_dims(Case& test_case) const;

  // Sets the fixed attributes, and gives or omits the operands that must be.
  void snap_settings(Case& test_case) const;

  // False if the attribute is fixed at its default only because the target does not implement it.
  bool knows_attribute(std::string_view name) const;

  const AxesLimits& axes() const { return axes_; }

  // Each output that may overwrite an input, and that input.
  const std::vector<std::pair<std::size_t, std::size_t>>& in_place() const { return in_place_; }

  std::optional<std::string> refusal(const Case& test_case) const;

  // A phrase for each, such as "cols: a multiple of 8".
  std::vector<std::string> describe() const;

 private:
  void tie_dims(const std::vector<DimLimit>& declared);
  void read_attributes(const std::vector<std::string>& entries);
  void read_operands(const TargetLimits& declared);
  void read_in_place(const std::string& entry);
  std::optional<std::string> refusal_of_axes(const Case& test_case) const;

  const OpSchema& op_;
  std::vector<std::size_t> leaders_;
  std::vector<AllowedSizes> sizes_;  // only a leader's is used
  bool limits_dims_;
  // For each attribute and each operand; empty where the case may choose.
  std::vector<std::optional<double>> fixed_;
  std::vector<std::optional<bool>> omitted_;
  std::vector<std::size_t> built_in_;  // the attributes that were given as "NAME=VALUE"
  AxesLimits axes_;
  std::vector<std::pair<std::size_t, std::size_t>> in_place_;
};

}  // namespace ulpfuzz
