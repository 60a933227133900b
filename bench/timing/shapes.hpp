// The shapes on which an op is measured, and the work that a case stands for.
#pragma once

#include "check/harness.hpp"
#include "reference/op/workloads.hpp"

namespace ulpfuzz::bench {

// The op's own named shapes, or else defaults that follow from the roles of its dims.
std::vector<NamedShape> shapes_of(const Op& op);

// The nearest shape that the target's limits allow. If that differs from `shape` it loses its name, because
// comparisons pair rows by name.
NamedShape within_limits(const Harness& harness, const NamedShape& shape);

struct Work {
  double operations = 0;
  double bytes = 0;            // each input read once, and each output written once
  bool sums_products = false;  // if not, an element of the largest operand counts as one operation
};

Work work_of(const Harness& harness, const Case& test_case);

}  // namespace ulpfuzz::bench
