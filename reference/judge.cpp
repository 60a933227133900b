#include "reference/judge.hpp"

#include <fmt/core.h>

#include <map>
#include <mutex>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"
#include "reference/bad_region.hpp"
#include "reference/element_verdict.hpp"
#include "reference/estimate/black_box.hpp"
#include "reference/free_choice.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kTileElements = Index{1} << 15;
constexpr Index kMostDecisionsPerTile = 1024;  // further unsettled elements count as undecided
constexpr int kTrueDigits = 20;

// Nanoseconds of multiprecision audits per output: a share of the screen's own time, or a flat allowance.
constexpr double kAuditCostPerWork = 0.05;
constexpr double kAuditCostInSearch = 20e3;
constexpr double kAuditCostWhenThorough = 300e6;
constexpr double kMostAudits = 8;

// An audit that costs more than its allowance happens by chance, unless it would stall the search.
constexpr double kCostliestAuditByChance = 20e6;

// The exponentials of a row of millions would take minutes in multiprecision; there the screen decides alone.
constexpr double kCostliestDecision = 15e9;

// Why a failure is only a hazard, if it is.
enum class Excuse { none, overflow, domain };

Excuse excuse_for(unsigned circumstances, Verdict verdict, const Contract& contract) {
  if ((circumstances & kOutsideDomain) != 0) return Excuse::domain;
  const bool declared = contract.narrow_range && verdict == Verdict::spurious_nonfinite;
  return declared || (circumstances & kAvoidableOverflow) != 0 ? Excuse::overflow : Excuse::none;
}

using Failure = std::pair<Excuse, Verdict>;

Violation name_failure(Failure failure) {
  const auto [excuse, verdict] = failure;
  Violation violation;
  if (verdict == Verdict::outside_budget) {
    violation = {Kind::wrong, Severity::defect, "outside-budget", "the error is outside the proven budget"};
  } else if (verdict == Verdict::over_threshold) {
    violation = {Kind::spike, Severity::hazard, "over-threshold",
                 "the error is within the proven budget, but far above what honest summation orders give"};
  } else if (verdict == Verdict::spurious_nonfinite) {
    violation = {Kind::nonfinite, Severity::defect, "spurious",
                 "NaN or Inf where the true result is a number"};
  } else {
    violation = {Kind::nonfinite, Severity::defect, "swallowed", "a true NaN or Inf is lost"};
  }
  if (excuse == Excuse::none) return violation;
  violation.severity = Severity::hazard;
  violation.symptom += excuse == Excuse::domain ? "-off-domain" : "-on-overflow";
  if (verdict == Verdict::outside_budget) violation.summary = "the result is inaccurate";
  violation.summary += excuse == Excuse::domain
                           ? ", on inputs for which the target promises nothing"
                           : ", where an intermediate can overflow; scaling would avoid it";
  return violation;
}

// The same kinds and symptoms, in words that claim no proof.
std::string black_box_summary(Failure failure, const BlackBoxOp& op) {
  const auto [excuse, verdict] = failure;
  const std::string budget =
      op.has_own_budget() ? "the budget that the op's author gave" : "the estimated budget";
  if (excuse == Excuse::domain)
    return "the result differs from the reference's, in a case with NaN or Inf, for which conventions differ";
  if (excuse == Excuse::overflow || verdict == Verdict::spurious_nonfinite)
    return name_failure(failure).summary;
  if (verdict == Verdict::outside_budget) return "the error is outside " + budget;
  return "the error is within " + budget +
         ", but so large that it needs cancellation inside the formula, or a poor order of summation";
}

template <class Real>
class OutputJudge {
 public:
  OutputJudge(const Screen<Real>& screen, int operand, const TensorView& output, const Contract& contract)
      : screen_(screen),
        operand_(operand),
        output_(output),
        contract_(contract),
        rule_(output.dtype, contract) {}

  void judge_all() {
    parallel_for(output_.size(), kTileElements,
                 [this](Index first, Index count) { judge_tile(first, count); });
  }

  // The running check on the screen.
  void audit(double affordable_cost, Random& random) const {
    const double cost = screen_.exact_cost();
    const double chance = cost <= kCostliestAuditByChance ? random.fraction() : 0;
    const auto audits = static_cast<int>(std::min(affordable_cost / cost, kMostAudits) + chance);
    for (int done = 0; done < audits && output_.size() > 0; ++done) {
      const Index position = random.between(0, output_.size() - 1);
      Expected<Real> expected;
      screen_.expect(operand_, position, {&expected, 1});
      if (std::isfinite(expected.value) && std::isfinite(expected.doubt)) audited_truth(position, expected);
    }
  }

  const Accuracy& accuracy() const { return accuracy_; }

  std::map<Failure, Violation> violations(const Op& op, Effort effort) const {
    std::map<Failure, Violation> found;
    for (const auto& [failure, record] : failures_) {
      Violation& violation = found[failure] = name_failure(failure);
      if (const BlackBoxOp* black_box = as_black_box(op))
        violation.summary = black_box_summary(failure, *black_box);
      record.region.describe(op, operand_, violation);
      violation.worst = describe_worst(record.worst, effort);
    }
    return found;
  }

 private:
  using Measure = typename ElementRule<Real>::Measure;

  struct Candidate {
    Real badness = -1;
    Index position = 0;
    Expected<Real> expected;
    Measure measure{};

    // The earliest of equals, so that the choice does not depend on the threads' timing.
    void keep_worse(const Candidate& other) {
      if (other.badness > badness || (other.badness == badness && other.position < position)) *this = other;
    }
  };
  struct TileFailure {
    std::vector<Index> positions;
    Candidate worst;
  };
  struct Record {
    BadRegion region;
    Candidate worst;
  };

  void judge_tile(Index first, Index count) {
    std::vector<double> outputs(static_cast<std::size_t>(count));
    std::vector<Expected<Real>> expectations(outputs.size());
    output_.read(first, outputs);
    screen_.expect(operand_, first, expectations);

    Accuracy accuracy{.elements = count};
    std::map<Failure, TileFailure> failures;
    Index decisions = 0;
    const Index affordable_decisions =
        std::min(kMostDecisionsPerTile, static_cast<Index>(kCostliestDecision / 10 / screen_.exact_cost()));
    for (Index i = 0; i < count; ++i) {
      const Expected<Real>& expected = expectations[i];
      Measure measure = rule_.measure(outputs[i], expected);
      if (measure.verdict == Verdict::unsettled && decisions++ < affordable_decisions) {
        const Precise error = Precise(outputs[i]) - audited_truth(first + i, expected);
        measure = rule_.compare(outputs[i], expected, static_cast<Real>(std::fabs(error.rounded())), 0);
      }
      if (measure.verdict > Verdict::pass) ++accuracy.undecided;
      const Excuse excuse = excuse_for(expected.circumstances, measure.verdict, contract_);
      const Real share = measure.error > 0 ? measure.error / (expected.budget + measure.rounding) : 0;
      if (measure.error > 0 && excuse == Excuse::none) {
        accuracy.max_ulp =
            std::max(accuracy.max_ulp, static_cast<double>(measure.error / rule_.ulp(expected.value)));
        accuracy.budget_share = std::max(accuracy.budget_share, static_cast<double>(share));
      }
      if (!is_failure(measure.verdict)) continue;
      TileFailure& failure = failures[{excuse, measure.verdict}];
      failure.positions.push_back(first + i);
      const bool is_spike = measure.verdict == Verdict::over_threshold;
      failure.worst.keep_worse({is_spike ? measure.error / (expected.spike + measure.rounding) : share,
                                first + i, expected, measure});
    }

    const std::scoped_lock lock(mutex_);
    accuracy_.merge(accuracy);
    for (const auto& [failure, tile] : failures) {
      Record& record = failures_.try_emplace(failure, Record{BadRegion(output_.shape()), {}}).first->second;
      record.region.add(tile.positions);
      record.worst.keep_worse(tile.worst);
    }
  }

  Precise audited_truth(Index position, const Expected<Real>& expected) const {
    const Precise truth = screen_.exact(operand_, position);
    if (!(std::fabs((truth - Precise(expected.value)).rounded()) <= expected.doubt)) {
      throw EnvironmentError(
          fmt::format("a fault in ulpfuzz: the screen gave {} within {} for element {} of operand {}, but "
                      "the true value is {}",
                      expected.value, expected.doubt, position, operand_, truth.text(kTrueDigits)));
    }
    return truth;
  }

  WorstElement describe_worst(const Candidate& worst, Effort effort) const {
    const Expected<Real>& expected = worst.expected;
    WorstElement element{.at = coordinates_at(output_.shape(), worst.position),
                         .got = output_.at_position(worst.position),
                         .expected = static_cast<double>(expected.value),
                         .expected_text = fmt::format("{}", expected.value),
                         .exact_data = (expected.circumstances & kExactData) != 0};
    if (!std::isfinite(expected.value)) return element;
    Real error = worst.measure.error;
    if (effort == Effort::thorough && screen_.exact_cost() <= kCostliestDecision) {
      const Precise truth = audited_truth(worst.position, expected);
      element.expected_text = truth.text(kTrueDigits);
      if (error > 0) error = static_cast<Real>(std::fabs((Precise(element.got) - truth).rounded()));
    }
    const Real ulp = rule_.ulp(expected.value);
    const Real limit = worst.measure.verdict == Verdict::over_threshold ? expected.spike : expected.budget;
    element.allowed = static_cast<double>(limit + std::max(worst.measure.rounding, ulp / 2));
    element.error_ulp = static_cast<double>(error / ulp);
    element.budget_ulp = static_cast<double>((expected.budget + ulp / 2) / ulp);
    element.spike_ulp = static_cast<double>((expected.spike + ulp / 2) / ulp);
    return element;
  }

  const Screen<Real>& screen_;
  int operand_;
  TensorView output_;
  const Contract& contract_;
  ElementRule<Real> rule_;
  std::mutex mutex_;
  Accuracy accuracy_;
  std::map<Failure, Record> failures_;
};

template <class Real>
Judgement judge_outputs(const Screen<Real>& screen, const Op& op, const Case& item, const Contract& contract,
                        const Tensors& outputs, Effort effort) {
  const double audit_cost = op.work(item) * kAuditCostPerWork +
                            (effort == Effort::thorough ? kAuditCostWhenThorough : kAuditCostInSearch);
  Random random(item.seed);
  Judgement judgement;
  std::map<Failure, Violation> widest;  // one failure on several outputs is shown on the one it hurts most
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    if (!is_written(op.access(item, operand))) continue;
    OutputJudge<Real> output(screen, operand, outputs[operand], contract);
    output.judge_all();
    output.audit(audit_cost, random);
    judgement.accuracy.merge(output.accuracy());
    for (auto& [failure, violation] : output.violations(op, effort)) {
      if (violation.bad_elements > widest[failure].bad_elements) widest[failure] = std::move(violation);
    }
  }
  for (auto& [failure, violation] : widest) {
    // Beside a wrong element, or where a hazard is expected anyway, a spike tells nothing more.
    const bool overshadowed =
        failure.first != Excuse::none || widest.contains({Excuse::none, Verdict::outside_budget});
    if (violation.kind != Kind::spike || !overshadowed) judgement.violations.push_back(std::move(violation));
  }
  return judgement;
}

}  // namespace

void Accuracy::merge(const Accuracy& other) {
  elements += other.elements;
  undecided += other.undecided;
  max_ulp = std::max(max_ulp, other.max_ulp);
  budget_share = std::max(budget_share, other.budget_share);
}

Judgement judge(const Op& op, const Case& item, const Contract& contract, const Tensors& inputs,
                const Tensors& outputs, Effort effort) {
  return following(op.reference(item, inputs, contract), outputs).visit([&](const auto& screen) {
    return judge_outputs(screen, op, item, contract, outputs, effort);
  });
}

bool stays_unexplained(const Op& op, const Case& item, const Contract& contract, const Tensors& inputs,
                       const Tensors& outputs, int operand, const Axes& at) {
  const TensorView& output = outputs[operand];
  return following(op.reference(item, inputs, contract), outputs)
      .visit([&]<class Real>(const Screen<Real>& screen) {
        Expected<Real> expected;
        screen.expect(operand, position_of(output.shape(), at), {&expected, 1});
        const Verdict verdict =
            ElementRule<Real>(output.dtype, contract).measure(output.at(at), expected).verdict;
        // A contract under which the element may be anything explains nothing.
        if ((expected.circumstances & kUnspecified) != 0) return true;
        return verdict < Verdict::over_threshold &&
               excuse_for(expected.circumstances, verdict, contract) == Excuse::none;
      });
}

}  // namespace ulpfuzz
