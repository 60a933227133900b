// The flags that `compare` and `report` share.
#pragma once

#include "bench/compare/comparison.hpp"
#include "bench/compare/ranking.hpp"
#include "cli/commands.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz::cli {

// Reads "10%" or "1.1x" as 1.1. A bare number is refused, because it could mean either.
inline double parse_factor(std::string_view typed) {
  const std::string text = folded(typed);
  if (!text.ends_with('%') && !text.ends_with('x'))
    throw InputError(quoted_text(typed) + " needs a unit; write it like 10% or 1.1x");
  const double number = parse_real(trimmed(typed).substr(0, text.size() - 1));
  const double factor = text.ends_with('%') ? 1 + number / 100 : number;
  if (!(factor >= 1 && factor < 1e300)) throw InputError("it must be from 0% or 1x up");
  return factor;
}

inline double parse_ulp(std::string_view typed) {
  const double ulp = parse_real(typed);
  if (!(ulp >= 0)) throw InputError("it must be a number from 0 up");
  return ulp;
}

struct RankingFlags {
  bench::Gate gate;
  bench::Demand demand;

  Flags with_ranking_flags(Flags flags) {
    flags.insert(flags.end(),
                 {{"--max-ulp", parsed(demand.max_ulp, parse_ulp), "ULP",
                   "Rank only targets whose largest error is at most this"},
                  {"--p99-ulp", parsed(demand.p99_ulp, parse_ulp), "ULP",
                   "Likewise for the error that 99% of elements stay under"},
                  {"--mean-ulp", parsed(demand.mean_ulp, parse_ulp), "ULP", "Likewise for the mean error"},
                  {"--deterministic", &demand.deterministic, "",
                   "Rank only targets that promise to repeat bit for bit, and do"},
                  {"--noise", parsed(gate.noise_floor, parse_factor), "PERCENT",
                   "A change in speed under this is noise (default 5%)"}});
    return flags;
  }
};

}  // namespace ulpfuzz::cli
