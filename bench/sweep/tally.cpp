#include "bench/sweep/tally.hpp"

#include "bench/results/element_error.hpp"

namespace ulpfuzz::bench {
namespace {

constexpr Index kSweepTile = 2048;  // its expectations stay in the L2 cache
constexpr Index kDecisionsPerTile = 4;
constexpr std::size_t kMostSuspects = 1024;

template <class Real>
class TileJudge {
 public:
  TileJudge(const FastReference<Real>& fast, const Contract& contract, const TensorView& outputs,
            SweepTally& tally)
      : fast_(fast), contract_(contract), outputs_(outputs), tally_(tally), rule_(outputs.dtype, contract) {}

  // The elements from `position` on, whose inputs are the tile's patterns.
  void judge(Index position, PatternRun tile, Index decisions, BinadePart& part) {
    const auto count = static_cast<std::size_t>(tile.count);
    outputs_.read(position, std::span(values_).first(count));
    fast_.expect(kOutput, position, std::span(expectations_).first(count));

    // Most results are plainly the nearest number, and pass under any budget. Their loop has no branch that
    // depends on the direction of an error, and keeps its sums in registers.
    const Format format = format_of(outputs_.dtype);
    const bool rounds_to_nearest = contract_.rounding == Rounding::nearest && !contract_.saturates;
    const double least_worst = least_of_the_worst();
    double max_ulp = part.max_ulp;
    double total_ulp = 0;
    double budget_share = tally_.budget_share;
    std::uint64_t hash = 0;
    std::size_t others = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const double got = values_[i];
      const Expected<Real>& expected = expectations_[i];
      hash +=
          mix((std::isnan(got) ? kNanBits : std::bit_cast<std::uint64_t>(got)) + kOddStep * (tile.first + i));
      const Real unit = ulp_at(format, expected.value);
      const Real error = std::fabs(got - expected.value);
      const auto ulp = static_cast<double>(error / unit);
      if (rounds_to_nearest && expected.flags == 0 && error + expected.ref_error < unit / 2) {
        tally_.histogram.add(ulp);
        max_ulp = std::max(max_ulp, ulp);
        total_ulp += ulp;
        budget_share = std::max(budget_share, static_cast<double>(error / (expected.budget + unit / 2)));
        if (ulp >= least_worst) consider_worst(ulp, expected, tile.first + static_cast<Index>(i), got);
      } else {
        others_[others++] = static_cast<Index>(i);
      }
    }
    tally_.hash += hash;
    tally_.budget_share = budget_share;
    part.max_ulp = max_ulp;
    part.total_ulp += total_ulp;
    part.finite += static_cast<Index>(count - others);
    for (const Index i : std::span(others_).first(others))
      judge_one(position + i, tile.first + i, i, decisions, part);
  }

 private:
  static constexpr int kOutput = 1;
  static constexpr std::uint64_t kNanBits = format_of(DType::f64).quiet_nan_bits();
  static constexpr std::uint64_t kOddStep = mix(0) | 1;

  void judge_one(Index position, Index pattern, Index i, Index& decisions, BinadePart& part) {
    const double got = values_[i];
    const Expected<Real>& expected = expectations_[i];
    auto measure = rule_.measure(got, expected);
    if (decisions > 0 && is_open(measure, expected)) {
      --decisions;
      const Precise error = Precise(got) - fast_.exact(kOutput, position);
      measure = rule_.compare(got, expected, static_cast<Real>(std::fabs(error.rounded())), 0);
    }
    const ElementError error = element_error<Real>(rule_, measure, got, expected, contract_);
    if (error.excused) {
      ++tally_.excused;
      return;
    }
    tally_.histogram.add(error.ulp);
    tally_.misrounded += error.ulp > 0.5 ? 1 : 0;
    tally_.budget_share = std::max(tally_.budget_share, error.budget_share);
    part.max_ulp = std::max(part.max_ulp, error.ulp);
    part.finite += error.finite ? 1 : 0;
    part.total_ulp += error.finite ? error.ulp : 0;
    if (is_failure(measure.verdict)) {
      ++tally_.over_budget;
      tally_.consider_first_bad({error.ulp, 0, pattern, got});
    }
    if (error.ulp >= least_of_the_worst()) consider_worst(error.ulp, expected, pattern, got);
  }

  void consider_worst(double ulp, const Expected<Real>& expected, Index pattern, double got) {
    const Real ref_error = std::isfinite(ulp) ? expected.ref_error / rule_.ulp(expected.value) : 0;
    tally_.consider_worst({ulp, static_cast<double>(ref_error), pattern, got});
  }

  // True if the fast reference is too coarse to tell whether the result is within budget, or correctly
  // rounded.
  static bool is_open(const typename ElementRule<Real>::Measure& measure, const Expected<Real>& expected) {
    return measure.verdict == Verdict::unsettled ||
           (std::fabs(measure.error - measure.rounding) < expected.ref_error && measure.rounding > 0);
  }

  double least_of_the_worst() const {
    return tally_.worst.size() < kMostSuspects ? std::numeric_limits<double>::min()
                                               : tally_.worst.front().ulp;
  }

  const FastReference<Real>& fast_;
  const Contract& contract_;
  const TensorView& outputs_;
  SweepTally& tally_;
  ElementRule<Real> rule_;
  std::vector<Index> others_ = std::vector<Index>(kSweepTile);
  std::vector<double> values_ = std::vector<double>(kSweepTile);
  std::vector<Expected<Real>> expectations_ = std::vector<Expected<Real>>(kSweepTile);
};

// The part of `run` from `first` up to the next multiple of `step`.
PatternRun piece_of(PatternRun run, Index first, Index step) {
  return {first, std::min(run.first + run.count, (first / step + 1) * step) - first};
}

}  // namespace

void SweepTally::add(const Reference& reference, const Contract& contract, const TensorView& outputs,
                     PatternRun run, bool decides_all) {
  const auto binade_size = static_cast<Index>(format_of(outputs.dtype).min_normal_bits());
  inputs += run.count;
  reference.visit([&](const auto& fast) {
    TileJudge judge(fast, contract, outputs, *this);
    for (Index next = run.first; next < run.first + run.count;) {
      const PatternRun binade = piece_of(run, next, binade_size);
      BinadePart& part = parts.emplace_back(BinadePart{binade.first, binade.count});
      while (next < binade.first + binade.count) {
        const PatternRun tile = piece_of(binade, next, kSweepTile);
        judge.judge(next - run.first, tile, decides_all ? tile.count : kDecisionsPerTile, part);
        next += tile.count;
      }
    }
  });
}

void SweepTally::consider_worst(const Suspect& suspect) {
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
  inputs += other.inputs;
  excused += other.excused;
  over_budget += other.over_budget;
  misrounded += other.misrounded;
  budget_share = std::max(budget_share, other.budget_share);
  hash += other.hash;
  histogram.merge(other.histogram);
  parts.insert(parts.end(), other.parts.begin(), other.parts.end());
  for (const Suspect& suspect : other.worst) consider_worst(suspect);
  if (other.first_bad) consider_first_bad(*other.first_bad);
}

}  // namespace ulpfuzz::bench
