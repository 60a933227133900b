#include "bench/sweep/tally.hpp"

namespace ulpfuzz::bench {
namespace {

constexpr int kOutput = 1;
constexpr Index kDecisionsPerStretch = 4;
constexpr std::size_t kMostSuspects = 1024;

// Any NaN counts as any other, and runs may be added in any order.
std::uint64_t hash_of(const TensorView& outputs, PatternRun run) {
  constexpr std::uint64_t kNanBits = format_of(DType::f64).quiet_nan_bits();
  constexpr std::uint64_t kOddStep = mix(0) | 1;
  std::uint64_t hash = 0;
  std::array<double, kLongestStretch> values;
  for (Index first = 0; first < run.count; first += kLongestStretch) {
    const std::span some = std::span(values).first(std::min(kLongestStretch, run.count - first));
    outputs.read(first, some);
    for (Index pattern = run.first + first; const double got : some)
      hash += mix((std::isnan(got) ? kNanBits : std::bit_cast<std::uint64_t>(got)) + kOddStep * pattern++);
  }
  return hash;
}

}  // namespace

void SweepTally::add(const SweptRun& run, Screen* screen, bool decides_all) {
  const auto [first, count] = run.patterns;
  const auto binade = static_cast<Index>(format_of(run.tensors[kOutput].dtype).min_normal_bits());
  const Index step = std::min(binade, kLongestStretch);
  std::vector<Index> bounds{0};
  while (bounds.back() < count)
    bounds.push_back(std::min(count, ((first + bounds.back()) / step + 1) * step - first));

  std::optional<StretchErrors> errors =
      screen != nullptr ? measure_on_screen(run, bounds, *screen) : std::nullopt;
  if (!errors) errors = measure_on_host(run, bounds, decides_all ? step : kDecisionsPerStretch);
  hash += hash_of(run.tensors[kOutput], run.patterns);
  histogram.merge(errors->histogram);
  for (std::size_t i = 0; i < errors->stretches.size(); ++i) {
    if (i == 0 || (first + bounds[i]) % binade == 0) parts.push_back({first + bounds[i]});
    parts.back().inputs += bounds[i + 1] - bounds[i];
    parts.back().errors.merge(errors->stretches[i]);
  }
}

StretchErrors SweepTally::measure_on_host(const SweptRun& run, StretchBounds bounds, Index decisions) {
  const TensorView& outputs = run.tensors[kOutput];
  const Spacing spacing(format_of(outputs.dtype));
  const auto note = [&](Index position, double got, const auto& expected, double ulp, bool fails) {
    const Index pattern = run.patterns.first + position;
    if (fails) consider_first_bad({ulp, 0, pattern, got});
    const auto unit = spacing.at(expected.value);
    // The first test spares most elements a division.
    if (ulp == 0 || (ulp - surely_reached) * unit + expected.ref_error < 0) return;
    consider_worst(
        {ulp, std::isfinite(ulp + unit) ? static_cast<double>(expected.ref_error / unit) : 0, pattern, got});
  };
  return run.op.reference(run.tile.test_case(), run.tensors, run.contract).visit([&](const auto& fast) {
    return measure_stretches(fast, kOutput, outputs, run.contract, bounds, decisions, note);
  });
}

// The host still goes through each stretch that may hold the worst input, and audits one more.
std::optional<StretchErrors> SweepTally::measure_on_screen(const SweptRun& run, StretchBounds bounds,
                                                           Screen& screen) {
  if (!screen.memory_share(run.tile, run.contract)) return std::nullopt;
  std::optional<StretchErrors> errors = screen.measure(run.tile, run.contract, kOutput, bounds);
  if (!errors) return std::nullopt;
  if (const ErrorTally all = errors->total(); all.failed > 0 || all.open > 0) return std::nullopt;
  const std::size_t audited = mix(run.patterns.first) % errors->stretches.size();
  for (std::size_t i = 0; i < errors->stretches.size(); ++i) {
    const ErrorTally& screened = errors->stretches[i];
    if (i != audited && !may_be_worst(screened.max_ulp, 3 * screened.max_ref_error_ulp)) continue;
    const ErrorTally own = measure_on_host(run, bounds.subspan(i, 2), 0).total();
    if (own.failed > 0 || own.excused != screened.excused ||
        std::fabs(own.max_ulp - screened.max_ulp) > own.max_ref_error_ulp + screened.max_ref_error_ulp)
      return std::nullopt;
  }
  return errors;
}

bool SweepTally::may_be_worst(double ulp, double ref_error_ulp) const {
  return ulp > 0 && ulp + ref_error_ulp >= surely_reached &&
         (worst.size() < kMostSuspects || ulp >= worst.front().ulp);
}

void SweepTally::consider_worst(const Suspect& suspect) {
  if (!may_be_worst(suspect.ulp, suspect.ref_error_ulp)) return;
  surely_reached = std::max(surely_reached, suspect.ulp - suspect.ref_error_ulp);
  if (worst.size() == kMostSuspects) {
    if (!suspect.is_worse_than(worst.front())) return;
    std::ranges::pop_heap(worst, &Suspect::is_worse_than);
    worst.pop_back();
  }
  worst.push_back(suspect);
  std::ranges::push_heap(worst, &Suspect::is_worse_than);
}

void SweepTally::consider_first_bad(const Suspect& suspect) {
  if (!first_bad || suspect.pattern < first_bad->pattern) first_bad = suspect;
}

void SweepTally::merge(const SweepTally& other) {
  hash += other.hash;
  histogram.merge(other.histogram);
  parts.insert(parts.end(), other.parts.begin(), other.parts.end());
  for (const Suspect& suspect : other.worst) consider_worst(suspect);
  if (other.first_bad) consider_first_bad(*other.first_bad);
}

}  // namespace ulpfuzz::bench
