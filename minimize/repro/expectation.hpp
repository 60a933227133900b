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

// A failing case's element, or the one nearest to it in a case of another shape.
Axes nearest_element(Axes at, const Axes& shape);

// The violation's worst element. For the passing case its truth is worked out, and `run` gives the outputs.
ExpectedElement expected_element(const Case& test_case, const Violation& violation,
                                 const ReproSettings& settings, const Contract& contract,
                                 const Tensors& inputs, const std::function<Tensors()>& run);

Index seconds_until_hang(const Case& test_case, const ReproSettings& settings);
Index runs_to_compare(const ReproSettings& settings);

// Whether the target wrote where it may not.
bool is_stray_write(const Violation& violation);

// Throws UnsupportedCase if there are too many different ones for a program.
void require_few(const EarlierCalls& earlier);

// Of the function that makes one of them.
std::string earlier_call_name(const EarlierCalls& earlier, std::size_t number);

// Whether a program can and should give that call the very buffers of this case.
bool shares_memory(const EarlierCall& call, const Case& test_case);

// "TARGET at DIMS: what went wrong."
std::string repro_title(const Case& test_case, const Violation& violation, const ReproSettings& settings);

}  // namespace ulpfuzz
