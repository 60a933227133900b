#include "fuzz/job/lane_batches.hpp"

#include "findings/summary/size_classes.hpp"

namespace ulpfuzz {
namespace {

constexpr double kUnsupportedCost = 100e3;
constexpr Index kFeaturesWorthAGroup = 10;

// So many batches may still be running when the next is made, so that no lane waits for another's slow case.
constexpr std::size_t kOpenBatches = 2;

}  // namespace

LaneBatches::LaneBatches(Connection& connection, Search& search, CorpusReader& corpus,
                         BatchReporter& reporter, LanePool& pool, CompilePacer& pacer,
                         const SearchRequest& job, Attempt attempt)
    : connection_(connection),
      search_(search),
      corpus_(corpus),
      reporter_(reporter),
      pool_(pool),
      pacer_(pacer),
      attempt_(std::move(attempt)),
      job_(job) {}

double LaneBatches::run(const Search::Batch& batch, Index count, std::span<std::uint8_t> counters) {
  if (count == 1) clear_lanes();
  OpenBatch& open = open_.emplace_back(OpenBatch{batch, std::vector<Trial>(static_cast<std::size_t>(count))});
  search_.steer(open.batch);
  pool_.run(count, [&](Index number, int lane, Checker& /*checker*/) {
    const CaseRecorder::CurrentCase current(connection_.recorder, lane, job_.deadline);
    Trial& trial = open.trials[number];
    trial.test_case = connection_.or_end([&] { return open.batch.make(number); });
    trial.cost = batch.harness->cost(trial.test_case);
  });
  double cost = 0;
  for (const Trial& trial : open.trials) cost += trial.cost;

  // libFuzzer needs the result of its own input, the first case, now. The others can be left running, but
  // not in Python, where calls take turns anyway.
  open.overlaps = count > 1 && batch.harness->target().worker_kind == WorkerKind::native;
  const std::span awaited = std::span(open.trials).first(open.overlaps ? 1 : open.trials.size());
  if (count == 1) {
    pool_.run(1, [&](Index /*number*/, int lane, Checker& checker) {
      attempt_(open.batch, awaited.front(), lane, checker);
    });
  } else {
    offer_to_precompiler(open);
    const LanePool::Ticket urgent = start_trials(open.batch, awaited, LanePool::Priority::urgent);
    open.rest =
        start_trials(open.batch, std::span(open.trials).subspan(awaited.size()), LanePool::Priority::in_turn);
    open.lane_seconds = pool_.finish(urgent);
  }
  for (const Trial& trial : awaited) {
    if (trial.outcome) mark_features(features_of(trial.test_case, batch.size, *trial.outcome), counters);
  }
  if (pool_.lanes() == 1) clear_lanes();  // so that no two calls into a target overlap
  close_batches(open.overlaps ? kOpenBatches : 0);
  return cost;
}

// Where every case must run as it was drawn. The cheapest first, since the lanes begin at the other end.
void LaneBatches::offer_to_precompiler(const OpenBatch& open) {
  const Harness& harness = *open.batch.harness;
  if (!pacer_.compiles(harness) || pacer_.replaces_cases_of(harness)) return;
  std::vector<const Trial*> shapes;
  for (Index number = 0; number < std::ssize(open.trials); number += open.batch.cases_per_shape)
    shapes.push_back(&open.trials[number]);
  std::ranges::sort(shapes, {}, &Trial::cost);
  for (const Trial* trial : shapes) pacer_.compile_ahead(harness, trial->test_case);
}

// The costliest first, so that the lanes end together.
LanePool::Ticket LaneBatches::start_trials(const Search::Batch& batch, std::span<Trial> trials,
                                           LanePool::Priority priority) {
  std::vector<Trial*> queue;
  for (Trial& trial : trials) queue.push_back(&trial);
  std::ranges::stable_sort(queue, std::greater<>{}, &Trial::cost);
  return pool_.start(
      std::ssize(trials),
      [this, &batch, queue](Index number, int lane, Checker& checker) {
        attempt_(batch, *queue[number], lane, checker);
      },
      priority);
}

// Feedback is taken in order, a fixed number of batches later, so that it does not depend on timing.
void LaneBatches::close_batches(std::size_t most_left) {
  for (; open_.size() > most_left; open_.pop_front()) {
    finish_and_report(open_.front());
    take_feedback(open_.front());
  }
}

void LaneBatches::clear_lanes() {
  for (OpenBatch& open : open_) finish_and_report(open);
}

void LaneBatches::finish_and_report(OpenBatch& open) {
  if (open.batch_yield) return;
  if (open.rest) open.lane_seconds += pool_.finish(open.rest);
  const double seconds = open.overlaps ? open.lane_seconds / pool_.lanes() : monotonic_seconds() - open.began;
  SearchProgress progress{seconds, open.began};
  for (const Trial& trial : open.trials) {
    if (trial.outcome)
      keep_if_new(trial.test_case, features_of(trial.test_case, open.batch.size, *trial.outcome), progress);
  }
  const Index news = std::ssize(progress.features);
  const Index groups = reporter_.send_progress(open.trials, name_of(open.batch.size), std::move(progress));
  // Which lane meets a group first is a matter of timing, so groups count only where the clock does.
  open.batch_yield =
      job_.heeds_clock ? BatchYield{news + groups * kFeaturesWorthAGroup, seconds} : BatchYield{news};
}

void LaneBatches::take_feedback(const OpenBatch& open) {
  double cost = 0;
  double overcharged = 0;
  for (const Trial& trial : open.trials) {
    if (!trial.outcome) continue;
    search_.learn(open.batch, &trial - open.trials.data(), trial.test_case, *trial.outcome);
    const double spent = trial.outcome->status == Status::unsupported ? kUnsupportedCost : trial.cost;
    cost += spent;
    overcharged += trial.cost - spent;
  }
  search_.charge(open.batch, -overcharged);
  refund_ += overcharged;
  if (cost > 0) search_.note_yield(open.batch, cost, open.batch_yield.value());
}

void LaneBatches::keep_if_new(const Case& test_case, std::span<const std::uint64_t> features,
                              SearchProgress& progress) {
  std::vector<std::uint64_t>& news = progress.features;
  const std::size_t before = news.size();
  for (const std::uint64_t feature : features) {
    if (features_.insert(feature)) news.push_back(feature);
  }
  if (news.size() == before) return;
  const std::string text = compact_text(to_json(test_case));
  corpus_.pass_over(test_case.target, text);
  if (text.size() <= kLongestInput) progress.corpus.push_back(text);
}

}  // namespace ulpfuzz
