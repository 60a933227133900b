#include "findings/known/ceilings.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/quantity.hpp"

namespace ulpfuzz {
namespace {

constexpr double kErrorRoom = 8;
constexpr double kErrorRoomForFewHits = 32;

// With fewer hits, errors may lie close together by chance.
constexpr Index kHitsThatShowASpread = 8;

// A measure gets a ceiling if its largest error over the hits is within this factor of its smallest.
constexpr double kNarrowSpread = 100;

// A relative error this large only arises where the true value is about zero. As a ceiling for other elements
// it would allow anything.
constexpr double kLargestTellingRatio = 0x1p60;

// The search is guided, so a bug's rate differs from seed to seed by more than sampling explains.
constexpr double kRateRoom = 10;
constexpr double kDeviationsOfChance = 3;

struct ErrorRange {
  std::string measure;
  double least = std::numeric_limits<double>::infinity();
  double most = 0;

  double spread() const { return most / least; }
};

// The range of the errors in each measure that could serve as a ceiling.
std::vector<ErrorRange> error_ranges(std::span<const CaseFacts> sample) {
  std::vector<ErrorRange> ranges;
  for (const std::string measure : kErrorMeasures) {
    ErrorRange range{measure};
    for (const CaseFacts& hit : sample) {
      const std::optional<double> error = hit.error(measure);
      if (error > 0) range = {measure, std::min(range.least, *error), std::max(range.most, *error)};
    }
    const bool tells = measure == "absolute" ? std::isfinite(range.most) : range.most < kLargestTellingRatio;
    if (range.most > 0 && tells) ranges.push_back(range);
  }
  return ranges;
}

// To two digits, which is how a person would type it.
double rounded_limit(double value) { return parse_real(fmt::format("{:.2g}", value)); }

}  // namespace

// A bug that adds a constant has a steady absolute error, one that scales has a steady relative error, and
// one that rounds too often is a steady multiple of what is allowed. In the other measures its error spans
// the dtype's whole range, and a ceiling there would cover any other bug.
ErrorCeilings error_ceilings(std::span<const CaseFacts> sample, Index count) {
  const std::vector<ErrorRange> ranges = error_ranges(sample);
  if (ranges.empty()) return {};
  const bool has_few_hits = count < kHitsThatShowASpread;
  const double steadiest = std::ranges::min(ranges, {}, &ErrorRange::spread).spread();
  const double widest_kept = std::max(kNarrowSpread, steadiest * steadiest);
  // The fewer the hits, the further the next ones may reach beyond them.
  const double reach = std::min(1.0, 2 / std::sqrt(static_cast<double>(std::max<Index>(count, 1))));
  ErrorCeilings ceilings;
  for (const ErrorRange& range : ranges) {
    if (range.spread() > widest_kept) continue;
    const double room = (has_few_hits ? kErrorRoomForFewHits : kErrorRoom) * std::pow(range.spread(), reach);
    if (!(range.most * room < std::numeric_limits<double>::max() / 2)) continue;
    ceilings[range.measure] = rounded_limit(std::max(range.most * room, std::numeric_limits<double>::min()));
  }
  return ceilings;
}

std::string error_excess(const ErrorCeilings& ceilings, const CaseFacts& hit) {
  std::string excess;
  for (const auto& [measure, ceiling] : ceilings) {
    const std::optional<double> error = hit.error(measure);
    if (!error || *error <= ceiling) return "";
    if (excess.empty())
      excess = fmt::format("error.{} is {:.3g}, over the ceiling of {:.3g}", measure, *error, ceiling);
  }
  return excess;
}

double rate_ceiling(const HitRate& rate) {
  if (rate.cases == 0 || rate.is_focused) return 1;
  const auto hits = static_cast<double>(std::max<Index>(rate.hits, 1));
  const double most = (hits + kDeviationsOfChance * std::sqrt(hits)) / static_cast<double>(rate.cases);
  return std::min(1.0, rounded_limit(kRateRoom * most));
}

std::string rate_excess(double ceiling, const HitRate& rate) {
  const auto hits = static_cast<double>(rate.hits);
  const double least = hits - kDeviationsOfChance * std::sqrt(hits);
  if (rate.cases == 0 || rate.is_focused || ceiling >= 1 ||
      least <= ceiling * static_cast<double>(rate.cases))
    return "";
  return fmt::format("{} of {} fail, over the ceiling of {:.3g}%", with_commas(rate.hits),
                     counted(rate.cases, "case"), 100 * ceiling);
}

}  // namespace ulpfuzz
