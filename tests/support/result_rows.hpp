// Made-up benchmark rows, whose comparison is known beforehand.
#pragma once

#include "bench/results/results.hpp"

namespace ulpfuzz::test {

// Seven repetitions within 1% of `seconds`. Its max and p99 ULP are 4 and 2 times `mean_ulp`.
inline bench::Row made_up_row(const std::string& target, const std::string& shape, double seconds,
                              double mean_ulp = 1) {
  bench::Timing timing{.iterations = 1, .seconds = seconds, .noise = 0.005};
  for (const double factor : {0.99, 1.01, 1.0, 0.995, 1.005, 0.998, 1.002})
    timing.repetitions.push_back(seconds * factor);
  return {.name = target + "/" + shape + "/f32",
          .target = target,
          .op = "sum",
          .device = "cpu",
          .shape = shape,
          .dtype = "f32",
          .input_hash = "of " + shape,
          .kernels = {"kernel"},
          .timing = timing,
          .throughput = bench::Throughput{1e9, 1e9},
          .errors = bench::ErrorFigures{.elements = 100,
                                        .max_ulp = 4 * mean_ulp,
                                        .p99_ulp = 2 * mean_ulp,
                                        .mean_ulp = mean_ulp,
                                        .histogram = {60, 30, 10}},
          .repeatable = true,
          .promises_to_repeat = true,
          .output_hash = "0123"};
}

inline bench::Row made_wrong(bench::Row row) {
  row.status = bench::RowStatus::wrong;
  row.reason = "the error is outside the proven budget";
  return row;
}

}  // namespace ulpfuzz::test
