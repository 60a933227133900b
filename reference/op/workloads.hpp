#pragma once

#include <optional>

#include "core/case.hpp"

namespace ulpfuzz {

// A benchmark shape. Dims and attributes that it leaves out keep the op's defaults. Result files are matched
// by name, so a name's sizes must never change.
struct NamedShape {
  std::string name;
  std::vector<Setting<Index>> dims;
  std::vector<Setting<double>> attributes;
};

// The rows of the shape named "tall": well past 65,535 blocks of 32 rows, where a grid ends.
constexpr Index kTallRows = 2'200'000;

// A second base class for an op that is more than rows and columns, and so must give its own benchmark
// shapes.
class Workloads {
 public:
  virtual ~Workloads() = default;

  // Among them "small", "square", "transformer" and "tall".
  virtual std::vector<NamedShape> named_shapes() const = 0;

  // Only for an op whose work is sums of products.
  virtual std::optional<double> multiply_adds(const Case& /*test_case*/) const { return std::nullopt; }
};

}  // namespace ulpfuzz
