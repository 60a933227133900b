#include "reference/judge/judge.hpp"

#include <iterator>
#include <utility>

#include "reference/judge/output_judge.hpp"
#include "reference/op/tie_breaking.hpp"

namespace ulpfuzz {
namespace {

// Nanoseconds of multiprecision audits per output: a share of the fast reference's own time, or a flat
// allowance.
constexpr double kAuditCostPerWork = 0.05;
constexpr double kAuditCostInSearch = 20e3;
constexpr double kAuditCostWhenThorough = 300e6;

// The same for the screen, whose own time is under a hundredth of the host's.
constexpr double kAuditShareOfScreenedCost = 1.0 / 4000;
constexpr double kAuditCostOfScreenInSearch = 100e3;
constexpr double kCostliestAuditOfScreen = 500e6;

// The screen has its own math library, so a budget that steps with its value may be a step wider.
constexpr double kAuditedBudgetSlack = 2;

constexpr double kCostOfAFailingCaseInSearch = 10e9;

// A tile with suspects is cut down to these bytes. The host's cores need the larger size to share the work.
constexpr Index kFewSuspects = 8;
constexpr double kLeastTileOfFewSuspects = 0x1p21;
constexpr double kLeastTileOfManySuspects = 0x1p25;
// Judges a case under one contract: by the screen where that passes a tile, and otherwise on the host.
class CaseJudge {
 public:
  CaseJudge(const Tiling& tiling, const Contract& contract, const TileReader& inputs,
            const TileReader& outputs, Effort effort, Screen* screen)
      : op_(tiling.op()),
        tiling_(tiling),
        contract_(contract),
        inputs_(inputs),
        outputs_(outputs),
        effort_(effort),
        screen_(screen),
        random_(tiling.test_case().seed),
        records_(static_cast<std::size_t>(op_.operand_count())) {}

  Judgement run() {
    std::vector<Tile> left{Tile(op_, tiling_.test_case())};
    while (!left.empty() && !has_seen_enough()) {
      const Tile tile = std::move(left.back());
      left.pop_back();
      const std::optional<std::vector<Tile>> parts = screen_ != nullptr ? screen(tile) : std::nullopt;
      if (parts) {
        std::copy(parts->rbegin(), parts->rend(), std::back_inserter(left));
      } else {
        judge_on_host(tile);
      }
    }
    return {accuracy_, violations_in(records_, op_)};
  }

 private:
  // Returns the parts of the tile that are left to judge, or nothing if the host must judge all of it.
  std::optional<std::vector<Tile>> screen(const Tile& tile) {
    const std::optional<double> share = screen_->memory_share(tile, contract_);
    const std::optional<Screen::Sample> sample = share ? draw_sample(tile) : std::nullopt;
    if (!share || !sample) return std::nullopt;
    if (*share > 1) {
      if (auto parts = tile.split(tile.bytes() / *share); parts.size() > 1) return parts;
    }
    const std::optional<Screen::Report> report = screen_->run(tile, contract_, *sample);
    if (!report) return std::nullopt;
    Index suspects = 0;
    for (const ScreenTally& tally : *report) suspects += tally.suspects();
    if (!passes_audit(tile, *sample, (*report)[sample->operand].sample)) return std::nullopt;
    if (suspects == 0 || (effort_ == Effort::search && records_worst_suspects(tile, *report))) {
      for (const ScreenTally& tally : *report) accuracy_.merge(tally.accuracy);
      return std::vector<Tile>();
    }
    // Screening the parts costs far less than the host's judging of those that have no suspect.
    const double least = suspects < kFewSuspects ? kLeastTileOfFewSuspects : kLeastTileOfManySuspects;
    std::vector<Tile> parts = tile.split(std::max(least, tile.bytes() / kFewSuspects));
    return parts.size() > 1 ? std::optional(std::move(parts)) : std::nullopt;
  }

  // A search needs to know how a case fails, how often and how badly, but not where. So the host judges only
  // the least tile around the worst element of each failure. False, with nothing recorded, unless that
  // settles the tile.
  bool records_worst_suspects(const Tile& tile, const Screen::Report& report) {
    if (!op_.has_one_right_answer()) return false;  // the screen also counts the other right answers
    // Errors inside the budget are not reported beside one outside it.
    const auto has_doubts = [](const ScreenTally& tally) { return tally.doubts > 0; };
    const auto is_outside = [](const ScreenTally& tally) {
      return tally.failures[class_of(Excuse::none, Verdict::outside_budget)].count > 0;
    };
    if (std::ranges::any_of(report, has_doubts) && std::ranges::none_of(report, is_outside)) return false;

    std::vector<Records> records = records_;
    double allowance = host_judging_cost(op_, tile.test_case()) / 2;
    for (int operand = 0; operand < op_.operand_count(); ++operand) {
      for (int number = 0; number < std::ssize(report[operand].failures); ++number) {
        const ScreenFailure& screened = report[operand].failures[number];
        if (screened.count == 0) continue;
        const Tile least = tile.around(operand, coordinates_at(op_.geometry(tile.test_case(), operand).shape,
                                                               screened.worst_position()));
        allowance -= host_judging_cost(op_, least.test_case());
        if (allowance < 0) return false;
        std::vector<Records> found(records.size());
        judge_tile(least, found, 0);
        const Failure failure{static_cast<Excuse>(number / kGraveVerdicts),
                              static_cast<Verdict>(number % kGraveVerdicts)};
        const auto confirmed = found[operand].find(failure);
        if (confirmed == found[operand].end()) return false;
        FailureRecord& record =
            records[operand]
                .try_emplace(failure,
                             FailureRecord{BadRegion(op_.geometry(tiling_.test_case(), operand).shape)})
                .first->second;
        record.unlocated += screened.count;
        if (confirmed->second.badness <= record.badness) continue;
        record.badness = confirmed->second.badness;
        record.worst = confirmed->second.worst;
      }
    }
    records_ = std::move(records);
    return true;
  }

  std::optional<Screen::Sample> draw_sample(const Tile& tile) {
    std::vector<Screen::Sample> samples;
    for (int operand = 0; operand < op_.operand_count(); ++operand) {
      if (!is_written(op_.access(tile.test_case(), operand))) continue;
      if (const Index size = element_count(op_.geometry(tile.test_case(), operand).shape); size > 0)
        samples.push_back({operand, random_.between(0, size - 1)});
    }
    if (samples.empty()) return std::nullopt;
    return samples[random_.between(0, std::ssize(samples) - 1)];
  }

  // Holds the screen's sample against the host's fast reference, and that against multiprecision. Both work
  // on the least tile that has the element, and as often as they can be afforded.
  bool passes_audit(const Tile& tile, Screen::Sample sample, const Expected<double>& screened) {
    const Case& test_case = tile.test_case();
    const Axes in_tile = coordinates_at(op_.geometry(test_case, sample.operand).shape, sample.position);
    const Tile least = tile.around(sample.operand, in_tile);
    const Axes at =
        relative_to(least.origin(sample.operand), shifted_by(tile.origin(sample.operand), in_tile));
    const double flat = effort_ == Effort::thorough ? kAuditCostWhenThorough : kAuditCostOfScreenInSearch;
    const double allowance = host_judging_cost(op_, test_case) * kAuditShareOfScreenedCost +
                             (std::exchange(has_audited_screen_, true) ? 0 : flat);
    const double cost = host_judging_cost(op_, least.test_case());
    if (cost > kCostliestAuditOfScreen || !random_.chance(allowance / cost) ||
        least.bytes() > std::max(tiling_.tile_bytes(), kLeastTileOfManySuspects))
      return true;

    const Reference reference = op_.reference(least.test_case(), inputs_(least), contract_);
    const Index position = position_of(op_.geometry(least.test_case(), sample.operand).shape, at);
    Expected<double> expected;
    reference.narrow->expect(sample.operand, position, {&expected, 1});
    if (!std::isfinite(expected.value))
      return expected.value == screened.value || (std::isnan(expected.value) && std::isnan(screened.value));
    const double precise_cost = reference.narrow->exact_cost();
    if (std::isfinite(expected.ref_error) && precise_cost <= kCostliestAuditOfScreen &&
        random_.chance(std::max(allowance, cost) / precise_cost))
      audited_truth(*reference.narrow, sample.operand, position, expected);
    return std::fabs(screened.value - expected.value) <= screened.ref_error + expected.ref_error &&
           screened.budget <= kAuditedBudgetSlack * expected.budget;
  }

  void judge_on_host(const Tile& whole) {
    const std::vector<Tile> tiles = whole.split(tiling_.tile_bytes());
    const double audit_cost = op_.work(whole.test_case()) * kAuditCostPerWork +
                              (effort_ == Effort::thorough ? kAuditCostWhenThorough : kAuditCostInSearch);
    const Tile* audited = &tiles[tiles.size() > 1 ? random_.between(0, std::ssize(tiles) - 1) : 0];
    if (std::exchange(has_audited_host_, true)) audited = nullptr;
    for (const Tile& tile : tiles) {
      if (has_seen_enough()) return;
      accuracy_.merge(judge_tile(tile, records_, &tile == audited ? audit_cost : 0));
      cost_on_host_ += host_judging_cost(op_, tile.test_case());
    }
  }

  // A giant that fails everywhere would keep the host, and so the search, busy for minutes.
  bool has_seen_enough() const {
    const auto is_sure = [](const auto& each) {
      const auto [excuse, verdict] = each.first;
      return excuse == Excuse::none && verdict < Verdict::above_typical;
    };
    return effort_ == Effort::search && cost_on_host_ > kCostOfAFailingCaseInSearch &&
           std::ranges::any_of(records_,
                               [&](const Records& each) { return std::ranges::any_of(each, is_sure); });
  }

  Accuracy judge_tile(const Tile& tile, std::vector<Records>& records, double audit_cost) {
    const Tensors given = inputs_(tile);
    const Tensors results = outputs_(tile);
    Accuracy accuracy;
    following(op_.reference(tile.test_case(), given, contract_), results).visit([&](const auto& fast) {
      for (int operand = 0; operand < op_.operand_count(); ++operand) {
        if (!is_written(op_.access(tile.test_case(), operand))) continue;
        OutputJudge output(fast, operand, results[operand], tile.origin(operand),
                           tile.whole_shape(operand, results[operand]), contract_, records[operand]);
        accuracy.merge(output.judge_all(effort_));
        if (audit_cost > 0) output.audit(audit_cost, random_);
      }
    });
    return accuracy;
  }

  const Op& op_;
  const Tiling& tiling_;
  const Contract& contract_;
  const TileReader& inputs_;
  const TileReader& outputs_;
  Effort effort_;
  Screen* screen_;
  Random random_;
  Accuracy accuracy_;
  std::vector<Records> records_;
  double cost_on_host_ = 0;
  bool has_audited_host_ = false;
  bool has_audited_screen_ = false;
};

}  // namespace

double host_judging_cost(const Op& op, const Case& test_case) {
  double cost = op.work(test_case) / 2;
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    if (is_written(op.access(test_case, operand)))
      cost += 35 * static_cast<double>(element_count(op.geometry(test_case, operand).shape));
  }
  return cost;
}

Judgement judge(const Tiling& tiling, const Contract& contract, const TileReader& inputs,
                const TileReader& outputs, Effort effort, Screen* screen) {
  Judgement judgement = CaseJudge(tiling, contract, inputs, outputs, effort, screen).run();
  const auto suspect = std::ranges::find_if(judgement.violations, is_above_typical);
  if (suspect == judgement.violations.end()) return judgement;

  // The typical error of naive evaluations costs more to work out, so only a suspect gets it.
  Contract naive = contract;
  naive.naive = true;
  const std::vector<Violation> left =
      CaseJudge(tiling, naive, inputs, outputs, effort, screen).run().violations;
  if (const auto wrong = std::ranges::find_if(left, is_above_typical); wrong != left.end()) {
    *suspect = *wrong;
    return judgement;
  }
  const Violation spike = name_failure({Excuse::none, Verdict::over_threshold}, tiling.op());
  suspect->kind = spike.kind;
  suspect->severity = spike.severity;
  suspect->symptom = spike.symptom;
  suspect->summary = spike.summary;
  return judgement;
}

Judgement judge(const Op& op, const Case& test_case, const Contract& contract, const Tensors& inputs,
                const Tensors& outputs, Effort effort) {
  return judge(Tiling(op, test_case), contract, reader_of(inputs), reader_of(outputs), effort);
}

bool stays_unexplained(const Op& op, const Case& test_case, const Contract& contract, const Tensors& inputs,
                       const Tensors& outputs, int operand, const Axes& at) {
  const TensorView& output = outputs[operand];
  return following(op.reference(test_case, inputs, contract), outputs)
      .visit([&]<class Real>(const FastReference<Real>& fast) {
        Expected<Real> expected;
        fast.expect(operand, position_of(output.shape(), at), {&expected, 1});
        const Verdict verdict =
            ElementRule<Real>(output.dtype, contract).measure(output.at(at), expected).verdict;
        // A contract under which the element may be anything explains nothing.
        if ((expected.flags & kUnspecified) != 0) return true;
        return is_failure(verdict) && excuse_for(expected.flags, verdict, contract) == Excuse::none;
      });
}

}  // namespace ulpfuzz
