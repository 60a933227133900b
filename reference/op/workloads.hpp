#pragma once

#include <optional>

#include "core/case.hpp"

namespace ulpfuzz {

// What it leaves out keeps the op's default. Result files are matched by name, so its sizes never change.
struct NamedShape {
  std::string name;
  std::vector<Setting<Index>> dims;
  std::vector<Setting<double>> attributes;
};

// Of the shape named "tall": well past 65,535 blocks of 32 rows, where a grid ends.
constexpr Index kTallRows = 2'200'000;

// A second base for an op that is more than rows and columns, and so must tell a benchmark what models run.
class Workloads {
 public:
  virtual ~Workloads() = default;

  // Among them "small", "square", "transformer" and "tall".
  virtual std::vector<NamedShape> named_shapes() const = 0;

  // Only for an op whose work is sums of products.
  virtual std::optional<double> multiply_adds(const Case& /*item*/) const { return std::nullopt; }
};

}  // namespace ulpfuzz
