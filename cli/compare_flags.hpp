// The flags that `compare` and `report` share.
#pragma once

#include "bench/compare/comparison.hpp"
#include "bench/compare/ranking.hpp"
#include "cli/commands.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz::cli {

// Reads "10%" or "1.1x" as 1.1. A bare number is refused, because it could mean either.
inline std::optional<double> factor_from(std::string_view flag, const Typed& typed) {
  if (!typed) return std::nullopt;
  return within(flag, [&] {
    const std::string text = folded(*typed);
    if (!text.ends_with('%') && !text.ends_with('x'))
      throw InputError(quoted_text(*typed) + " needs a unit; write it like 10% or 1.1x");
    const double number = parse_real(trimmed(*typed).substr(0, text.size() - 1));
    const double factor = text.ends_with('%') ? 1 + number / 100 : number;
    if (!(factor >= 1 && factor < 1e300)) throw InputError("it must be from 0% or 1x up");
    return factor;
  });
}

struct RankingFlags {
  Typed max_ulp;
  Typed p99_ulp;
  Typed mean_ulp;
  bool deterministic = false;
  Typed noise;

  void add_to(Flags& flags) {
    flags.insert(flags.end(),
                 {{"--max-ulp", &max_ulp, "ULP", "Rank only targets whose largest error is at most this"},
                  {"--p99-ulp", &p99_ulp, "ULP", "Likewise for the error that 99% of elements stay under"},
                  {"--mean-ulp", &mean_ulp, "ULP", "Likewise for the mean error"},
                  {"--deterministic", &deterministic, "",
                   "Rank only targets that promise to repeat bit for bit, and do"},
                  {"--noise", &noise, "PERCENT", "A change in speed under this is noise (default 5%)"}});
  }

  double noise_floor() const { return factor_from("--noise", noise).value_or(bench::kDefaultNoiseFloor); }

  bench::Demand demand() const {
    const auto limit = [](std::string_view flag, const Typed& typed) -> std::optional<double> {
      if (!typed) return std::nullopt;
      return within(flag, [&] {
        const double ulp = parse_real(*typed);
        if (!(ulp >= 0)) throw InputError("it must be a number from 0 up");
        return ulp;
      });
    };
    return {limit("--max-ulp", max_ulp), limit("--p99-ulp", p99_ulp), limit("--mean-ulp", mean_ulp),
            deterministic};
  }
};

}  // namespace ulpfuzz::cli
