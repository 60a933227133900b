// The host's judge of one output of one tile.
#pragma once

#include <fmt/core.h>

#include <map>
#include <mutex>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"
#include "reference/judge/failure_record.hpp"
#include "reference/judge/group_verdict.hpp"
#include "reference/judge/simd_compare.hpp"

namespace ulpfuzz {

// Limits on deciding in multiprecision the elements that the fast reference cannot settle: how many in one
// batch, and how many nanoseconds for one output.
constexpr Index kMostDecisionsPerBatch = 1024;
constexpr double kDecisionCostPerOutput = 120e9;

constexpr int kTrueDigits = 20;

constexpr double kMostAudits = 8;

// An audit that costs more than its allowance happens by chance, unless it would stall the search.
constexpr double kCostliestAuditByChance = 20e6;

// The exponentials of a row of millions would take minutes in multiprecision; there the fast reference
// decides alone.
constexpr double kCostliestDecision = 15e9;

// Throws EnvironmentError if the fast reference is further from it than it claims.
template <class Real>
Precise audited_truth(const FastReference<Real>& fast, int operand, Index position,
                      const Expected<Real>& expected) {
  const Precise truth = fast.exact(operand, position);
  if (!(std::fabs((truth - Precise(expected.value)).rounded()) <= expected.ref_error)) {
    throw EnvironmentError(fmt::format(
        "a fault in ulpfuzz: the fast reference gave {} within {} for element {} of operand {}, but "
        "the true value is {}",
        expected.value, expected.ref_error, position, operand, truth.text(kTrueDigits)));
  }
  return truth;
}

// One output of one tile.
template <class Real>
class OutputJudge {
 public:
  OutputJudge(const FastReference<Real>& fast, int operand, const TensorView& output, const Axes& origin,
              const Axes& whole_shape, const Contract& contract, Records& records)
      : fast_(fast),
        operand_(operand),
        output_(output),
        origin_(origin),
        whole_shape_(whole_shape),
        contract_(contract),
        rule_(output.dtype, contract),
        records_(records) {}

  Accuracy judge_all(Effort effort) {
    parallel_for(output_.size(), fast_.batch_size(),
                 [this](Index first, Index count) { judge_batch(first, count); });
    for (const auto& [failure, worst] : worst_) {
      FailureRecord& record = records_.at(failure);
      const Axes at = shifted_by(origin_, coordinates_at(output_.shape(), worst.position));
      if (worst.badness < record.badness ||
          (worst.badness == record.badness && std::ranges::lexicographical_compare(record.worst.at, at)))
        continue;
      record.badness = worst.badness;
      record.worst = describe_worst(worst, at, effort);
    }
    return accuracy_;
  }

  // Checks the fast reference against multiprecision on a few random elements.
  void audit(double affordable_cost, Random& random) const {
    const double cost = fast_.exact_cost();
    const double chance = cost <= kCostliestAuditByChance ? random.fraction() : 0;
    const auto audits = static_cast<int>(std::min(affordable_cost / cost, kMostAudits) + chance);
    for (int done = 0; done < audits && output_.size() > 0; ++done) {
      const Index position = random.between(0, output_.size() - 1);
      Expected<Real> expected;
      fast_.expect(operand_, position, {&expected, 1});
      if (std::isfinite(expected.value) && std::isfinite(expected.ref_error))
        audited_truth(fast_, operand_, position, expected);
    }
  }

 private:
  using Measure = typename ElementRule<Real>::Measure;

  struct Candidate {
    Real badness = -1;
    Index position = 0;
    Expected<Real> expected;
    Measure measure{};
    Real limit = 0;  // the one that it fails

    // The earliest of equals, so that the choice does not depend on the threads' timing.
    void keep_worse(const Candidate& other) {
      if (other.badness > badness || (other.badness == badness && other.position < position)) *this = other;
    }
  };

  struct Batch {
    struct Failing {
      Positions positions;
      Candidate worst;
    };

    Accuracy accuracy;
    Index decisions_left;
    std::map<Failure, Failing> failures;
  };

  // How many unsettled elements of a batch multiprecision may decide. The rest count as undecided.
  Index affordable_decisions(Index count) const {
    const auto elements = static_cast<double>(element_count(whole_shape_));
    const double cost =
        std::min(kCostliestDecision / 10, kDecisionCostPerOutput * static_cast<double>(count) / elements);
    return std::min(kMostDecisionsPerBatch, static_cast<Index>(cost / fast_.exact_cost()));
  }

  void judge_batch(Index first, Index count) {
    thread_local std::vector<double> outputs;
    thread_local ExpectedBuffer<Real> buffer;
    outputs.resize(std::max<std::size_t>(outputs.size(), count));
    const ExpectedColumns<Real> expectations = buffer.room_for(count);
    output_.read(first, std::span(outputs).first(count));
    fast_.expect_columns(operand_, first, count, expectations);

    for (Index i = 0; i < count && output_.size() < kGroupElements; ++i)
      expectations.typical[i] = typical_among_few(expectations[i], output_.size());

    Batch batch{{}, affordable_decisions(count)};
    SimdCompare<Real> simd;
    for (Index start = 0; start < count; start += simd.kSize) {
      const Index size = std::min(simd.kSize, count - start);
      const Accuracy plain = simd.compare(rule_, &outputs[start], expectations.from(start), size);
      batch.accuracy.merge(plain);
      for (Index group = start; group < start + size && plain.elements < size; group += kGroupElements) {
        const Index members = std::min(kGroupElements, start + size - group);
        const auto together = [&] {
          return judge_group(rule_, &outputs[group], expectations.from(group), members);
        };
        std::optional<Verdict> of_group;
        for (Index i = group; i < group + members; ++i) {
          if (!simd.is_left_over(i - start)) continue;
          Measure measure = settled_measure(first + i, outputs[i], expectations[i], batch);
          if (rule_.exceeds_typical(measure, expectations[i]) && measure.verdict > Verdict::above_typical) {
            if (!of_group) of_group = together();
            if (is_failure(*of_group)) measure.verdict = *of_group;
          }
          record(first + i, expectations[i], measure, batch);
        }
      }
    }

    const std::scoped_lock lock(mutex_);
    accuracy_.merge(batch.accuracy);
    for (const auto& [failure, failing] : batch.failures) {
      FailureRecord& record =
          records_.try_emplace(failure, FailureRecord{BadRegion(whole_shape_)}).first->second;
      record.region.add(failing.positions, output_.shape(), origin_);
      worst_[failure].keep_worse(failing.worst);
    }
  }

  Measure settled_measure(Index position, double got, const Expected<Real>& expected, Batch& batch) const {
    const Measure measure = rule_.measure(got, expected);
    if (measure.verdict != Verdict::unsettled || batch.decisions_left-- <= 0) return measure;
    const Precise error = Precise(got) - audited_truth(fast_, operand_, position, expected);
    return rule_.compare(got, expected, static_cast<Real>(std::fabs(error.rounded())), 0);
  }

  // The budget, or else the widest limit below it that the element is over.
  static Real failed_limit(const Expected<Real>& expected, const Measure& measure) {
    if (measure.verdict < Verdict::above_typical) return expected.budget;
    return measure.error - measure.rounding > expected.spike ? expected.spike : expected.typical;
  }

  void record(Index position, const Expected<Real>& expected, const Measure& measure, Batch& batch) const {
    Accuracy& accuracy = batch.accuracy;
    ++accuracy.elements;
    if (measure.verdict > Verdict::pass) ++accuracy.undecided;
    const Excuse excuse = excuse_for(expected.flags, measure.verdict, contract_);
    const Real share = measure.error > 0 ? measure.error / (expected.budget + measure.rounding) : 0;
    if (measure.error > 0 && excuse == Excuse::none) {
      accuracy.max_ulp =
          std::max(accuracy.max_ulp, static_cast<double>(measure.error / rule_.ulp(expected.value)));
      accuracy.budget_share = std::max(accuracy.budget_share, static_cast<double>(share));
    }
    if (!is_failure(measure.verdict)) return;
    auto& [positions, worst] = batch.failures[{excuse, measure.verdict}];
    positions.add(position);
    const bool is_in_budget = measure.verdict >= Verdict::above_typical;
    worst.keep_worse({is_in_budget ? measure.error / (expected.spike + measure.rounding) : share, position,
                      expected, measure, failed_limit(expected, measure)});
  }

  WorstElement describe_worst(const Candidate& worst, const Axes& at, Effort effort) const {
    const Expected<Real>& expected = worst.expected;
    WorstElement element{.at = at,
                         .got = output_.at_position(worst.position),
                         .expected = static_cast<double>(expected.value),
                         .expected_text = fmt::format("{}", expected.value),
                         .exact_data = (expected.flags & kExactData) != 0};
    if (!std::isfinite(expected.value)) return element;
    Real error = worst.measure.error;
    if (effort == Effort::thorough && fast_.exact_cost() <= kCostliestDecision) {
      const Precise truth = audited_truth(fast_, operand_, worst.position, expected);
      element.expected_text = truth.text(kTrueDigits);
      if (error > 0) error = static_cast<Real>(std::fabs((Precise(element.got) - truth).rounded()));
    }
    const Real ulp = rule_.ulp(expected.value);
    element.allowed = static_cast<double>(worst.limit + std::max(worst.measure.rounding, ulp / 2));
    element.error_ulp = static_cast<double>(error / ulp);
    element.budget_ulp = static_cast<double>((expected.budget + ulp / 2) / ulp);
    element.spike_ulp = static_cast<double>((lesser(worst.limit, expected.spike) + ulp / 2) / ulp);
    return element;
  }

  const FastReference<Real>& fast_;
  int operand_;
  TensorView output_;
  Axes origin_;
  Axes whole_shape_;
  const Contract& contract_;
  ElementRule<Real> rule_;
  Records& records_;
  std::mutex mutex_;
  Accuracy accuracy_;
  std::map<Failure, Candidate> worst_;
};

}  // namespace ulpfuzz
