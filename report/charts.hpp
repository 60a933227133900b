// The report's charts. Each is a <figure>, except the sparklines ("spark"), which fit in a table's cell.
#pragma once

#include "bench/compare/ranking.hpp"
#include "bench/results/sweep_results.hpp"
#include "check/profile/error_profile.hpp"
#include "report/markup.hpp"

namespace ulpfuzz {

Html axis_chart(const AxisProfile& axis, Yardstick yardstick);
Html row_chart(const bench::ErrorFigures& errors);

// Class i counts errors of up to 2^(i-1) ULP, and class `open_class` those with no limit.
struct UlpCounts {
  std::span<const Index> good;
  std::span<const Index> bad;
  Index nonfinite = 0;
  Index open_class = bench::kUlpBins - 1;
  bool is_mixed = false;  // `good` holds the bad ones too
};

Html ulp_histogram(const UlpCounts& counts, std::string_view things);

// Mean error against time. Points are numbered by their place in the ranking.
Html pareto_chart(const bench::CaseRanking& case_ranking, std::size_t most_numbered);

Html exponent_chart(const bench::Sweep& sweep);

Html histogram_spark(std::span<const Index> histogram);
Html row_spark(const bench::ErrorFigures& errors);

}  // namespace ulpfuzz
