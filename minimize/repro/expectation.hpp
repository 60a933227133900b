// What a repro expects of a call, in whichever language it is written.
#pragma once

#include <functional>
#include <vector>

#include "check/harness.hpp"
#include "minimize/repro/repro_source.hpp"

namespace ulpfuzz {

struct ExpectedElement {
  Axes at;
  double value = 0;
  double allowed = 0;                // if it is not finite, any finite result is right
  std::vector<double> out_of_range;  // also right, where the dtype cannot hold the value; NaN for any NaN
};

// For a batch-dependent result: the case that computes only the row whose element differs.
struct RowAlone {
  Case test_case;
  Index row;
  Axes at;        // the element in the whole output
  Axes at_alone;  // the same element in the one-row output
};

RowAlone row_alone(const Op& op, const Case& test_case, const Violation& violation);

// What the repro expects of the violation's worst element. For the passing case the true value is computed
// anew, and `run` is called for the outputs.
ExpectedElement expected_element(const Op& op, const Case& test_case, const Violation& violation,
                                 const ReproSettings& settings, const Contract& contract,
                                 const Tensors& inputs, const std::function<Tensors()>& run);

Index seconds_until_hang(const Harness& harness, const Case& test_case, const ReproSettings& settings);
Index runs_to_compare(const ReproSettings& settings);

// Whether the target wrote where it may not.
bool is_stray_write(const Violation& violation);

// Throws UnsupportedCase if there are too many different ones for a program.
void require_few(const EarlierCalls& earlier);

// The name of the repro's function that makes earlier call `number`.
std::string earlier_call_name(const EarlierCalls& earlier, std::size_t number);

// True if the earlier call used the same buffers as this case and has the same layout, so that the repro can
// reuse them.
bool shares_memory(const Harness& harness, const EarlierCall& call, const Case& test_case);

// "TARGET at DIMS: what went wrong."
std::string repro_title(const Case& test_case, const Violation& violation, const ReproSettings& settings);

}  // namespace ulpfuzz
