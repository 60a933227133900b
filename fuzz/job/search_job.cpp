#include "fuzz/job/search_job.hpp"

#include <atomic>

#include "findings/summary/size_classes.hpp"
#include "fuzz/job/corpus_folder.hpp"
#include "fuzz/job/lane_batches.hpp"
#include "fuzz/libfuzzer/driver.hpp"
#include "fuzz/search/giants.hpp"
#include "fuzz/search/opening.hpp"
#include "kernels/runtime/catalog.hpp"
#include "kernels/runtime/sources.hpp"
#include "minimize/case_edits.hpp"
#include "worker/lane_pool.hpp"

namespace ulpfuzz {
namespace {

// The worker that confirms a giant needs as much memory again.
constexpr double kGiantsDeviceShare = 0.45;
constexpr double kGiantsHostShare = 0.25;
constexpr double kLongestGiant = 300;

constexpr Index kBacklogPerBackgroundLane = 4;

std::vector<const Target*> targets_of(Connection& connection, const SearchRequest& job) {
  for (const TargetSource& source : job.sources) choose_source(source);
  std::vector<const Target*> targets;
  for (const std::string& name : job.targets) targets.push_back(&find_target(name));
  for (const Target* target : targets) {
    const CaseRecorder::CurrentCase current(connection.recorder, 0, job.deadline);
    harness_for(target->name).measure_work();
  }
  return targets;
}

GiantSchedule giant_schedule(const Search& search, const SearchRequest& job) {
  const std::vector<const Harness*> harnesses = search.harnesses();
  const auto is_on_gpu = [](const Harness* each) { return each->target().device == DeviceKind::gpu; };
  const auto memory = static_cast<double>(
      std::ranges::any_of(harnesses, is_on_gpu) ? device(DeviceKind::gpu).info().memory : 0);
  return {harnesses,
          job.giants,
          {memory * kGiantsDeviceShare, static_cast<double>(case_memory_limit()) * kGiantsHostShare,
           kLongestGiant},
          job.seed};
}

class SearchJob {
 public:
  SearchJob(Connection& connection, const SearchRequest& job)
      : connection_(connection),
        job_(job),
        search_(
            targets_of(connection, job), job_.seed,
            {.expands = true, .guided = job.guided, .focus = parse_focus(job.focus_dims, job.focus_dtypes)}),
        giants_(giant_schedule(search_, job)),
        opening_(search_.harnesses(), job.opening),
        corpus_(job.corpus, job_.seed),
        reporter_(connection.channel, known_findings_or_none(job.known)),
        pool_(job.lanes),
        batches_(connection, search_, corpus_, reporter_, pool_, job,
                 [this](Trial& trial, int lane, Checker& checker) { attempt(trial, lane, checker); }),
        background_(lanes_in_background(job.lanes)) {
    search_.stored_input = [this](const Target& target) { return corpus_.take(target.name); };
    for (const std::filesystem::path& file : job.given) given_.emplace_back(given_.size(), file);
    take_advice(job.advice);
    follow_advice();
  }

  // Runs the corpus files that the user gave. Those of a resting target wait until its rest is over.
  void run_given() {
    for (auto& [number, file] : std::exchange(given_, {})) {
      std::optional<Search::Batch> batch;
      try {
        batch = search_.decode(read_file(file, kLargestJsonFile));
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): like any file that is no case
      }
      if (batch && resting_.contains(batch->first.target)) {
        given_.emplace_back(number, std::move(file));
        continue;
      }
      connection_.channel.send(GivenFileTaken{number});
      if (!batch) continue;
      std::array<std::uint8_t, 1> unheeded{};
      run_batch(*batch, unheeded);
      corpus_.add(batch->first.target, file);
    }
  }

  void run_with_libfuzzer() {
    take_scheduled_turns();
    // Signals and deadlines are the supervisor's business. To libFuzzer, seed 0 means a random one.
    std::vector<std::string> arguments{
        "ulpfuzz-worker", "-seed=" + std::to_string(mix(job_.seed) % 0x7fffffff + 1),
        "-verbosity=0",   "-max_len=4096",
        "-timeout=0",     "-report_slow_units=1000000",
        "-detect_leaks=0"};
    for (const char* signal : {"segv", "bus", "abrt", "ill", "fpe", "int", "term", "xfsz", "usr1", "usr2"}) {
      arguments.push_back(std::string("-handle_") + signal + "=0");
    }
    // Between batches the mutator runs on this thread, and asks targets what they support.
    std::optional<CaseRecorder::CurrentCase> mutator_case(std::in_place, connection_.recorder, 0,
                                                          job_.deadline);
    run_libfuzzer(arguments, search_, [&](const Search::Batch& batch, std::span<std::uint8_t> counters) {
      mutator_case.reset();
      const double cost = connection_.or_end([&] { return run_batch(batch, counters); });
      if (follow_advice()) connection_.or_end([&] { run_given(); });
      mutator_case.emplace(connection_.recorder, 0, job_.deadline);
      return cost;
    });
  }

  // On a thread of its own, so that the supervisor is never kept waiting by a lane that hangs.
  void listen() {
    while (!connection_.channel.closed()) {
      if (const std::optional<Message> message = connection_.channel.receive(60))
        take_advice(message->as<SearchAdvice>());
    }
  }

 private:
  LanePool lanes_in_background(int lanes) const {
    if (background_lanes_for(lanes) == 0) return LanePool(0);
    return search_.has_batches() ? LanePool(background_lanes_for(lanes), 1 + lanes) : LanePool(lanes);
  }

  void take_advice(const SearchAdvice& advice) {
    if (advice.ends) ends_at_ = 0;
    reporter_.learn_needs(advice.needs);
    const std::scoped_lock lock(mutex_);
    advised_to_rest_ = advice.resting;
    spared_giants_ = advice.spared_giants;
  }

  bool takes_no_giant(const std::string& target) {
    const std::scoped_lock lock(mutex_);
    return resting_.contains(target) || spared_giants_.contains(target);
  }

  // True if the set of resting targets has changed.
  bool follow_advice() {
    const std::scoped_lock lock(mutex_);
    if (resting_ == advised_to_rest_) return false;
    resting_ = advised_to_rest_;
    search_.rest(resting_);
    return true;
  }

  bool may_go_on() const { return runs_left_ > 0 && monotonic_seconds() < ends_at_; }

  // Returns the modelled cost.
  double run_batch(const Search::Batch& batch, std::span<std::uint8_t> counters) {
    const Index count = std::min(batch.count, runs_left_);
    double cost = 0;
    if (is_giant(*batch.harness, batch.first)) {
      run_giant(batch.first, Giant::dense);
    } else {
      cost = runs_alone(batch.size) ? run_costly(batch) : batches_.run(batch, count, counters);
    }
    runs_left_ -= count;
    modelled_seconds_ += (cost - batches_.take_refund()) * 1e-9 / kModelLanes;
    if (may_go_on()) give_giants_a_turn();
    take_scheduled_turns();
    return cost;
  }

  // Ends the process if the search is over.
  void take_scheduled_turns() {
    while (may_go_on() && give_opening_a_turn()) {
    }
    if (may_go_on()) return;
    batches_.clear_lanes();
    if (runs_left_ <= 0) background_.wait_until_unfinished(0);
    connection_.send_and_end(SearchDone{runs_left_});
  }

  double elapsed() const { return job_.heeds_clock ? monotonic_seconds() - started_at_ : modelled_seconds_; }

  // False if no opening cases are due. They give libFuzzer no feedback, as they do not derive from its input.
  bool give_opening_a_turn() {
    const double began = elapsed();
    std::optional<OpeningSchedule::Turn> turn;
    {
      const CaseRecorder::CurrentCase current(connection_.recorder, 0, job_.deadline);
      turn = opening_.take_turn({began, job_.runs - runs_left_}, [&](const Harness& harness) {
        return resting_.contains(harness.target().name);
      });
    }
    if (!turn) return false;
    std::vector<Trial> trials;
    for (Case& test_case : turn->cases) {
      if (std::ssize(trials) == runs_left_) break;
      modelled_seconds_ += turn->harness->cost(test_case) * 1e-9 / kModelLanes;
      trials.push_back({std::move(test_case)});
    }
    if (!trials.empty()) {
      connection_.channel.send(OpeningTaken{turn->harness->target().name, turn->taken});
      const double seconds = run_apart(trials);
      reporter_.send_progress(trials, "", {seconds});
    }
    runs_left_ -= std::ssize(trials);
    opening_.charge(elapsed() - began);
    return true;
  }

  // Runs the cases with no batch beside them, a single one on every core. Returns the seconds taken.
  double run_apart(std::span<Trial> trials) {
    batches_.clear_lanes();
    const double started = monotonic_seconds();
    pool_.run(std::ssize(trials),
              [&](Index number, int lane, Checker& checker) { attempt(trials[number], lane, checker); });
    return monotonic_seconds() - started;
  }

  void give_giants_a_turn() {
    std::optional<GiantSchedule::Turn> turn;
    {
      const CaseRecorder::CurrentCase current(connection_.recorder, 0, job_.deadline);
      turn = giants_.take_turn(elapsed(),
                               [&](const Harness& harness) { return takes_no_giant(harness.target().name); });
    }
    if (!turn) return;
    const auto [on_the_clock, was_judged] = run_giant(turn->test_case, turn->kind);
    const double modelled = giant_seconds(*turn->harness, turn->test_case);
    giants_.charge(*turn, job_.heeds_clock ? on_the_clock : modelled, was_judged);
    modelled_seconds_ += modelled;
    --runs_left_;
  }

  // On every core. Returns the seconds that it took, and whether it was judged.
  std::pair<double, bool> run_giant(const Case& test_case, Giant kind) {
    std::vector<Trial> trials{{test_case}};
    const double seconds = run_apart(trials);
    reporter_.send_progress(trials, kGiantName, {.seconds = seconds, .is_dense_giant = kind == Giant::dense});
    const std::optional<Outcome>& outcome = trials.front().outcome;
    return {seconds, outcome && outcome->status == Status::judged};
  }

  // A costly case gives no feedback: libFuzzer may have moved on by its end, and the cases that a seed gives
  // must not depend on the number of lanes.
  double run_costly(const Search::Batch& batch) {
    const auto task = [this, test_case = batch.first, size = batch.size](Index /*number*/, int lane,
                                                                         Checker& checker) {
      const double started = monotonic_seconds();
      std::vector<Trial> trials{{test_case}};
      attempt(trials.front(), lane, checker);
      connection_.or_end(
          [&] { reporter_.send_progress(trials, name_of(size), {monotonic_seconds() - started}); });
    };
    if (background_.lanes() == 0) {
      batches_.clear_lanes();
      pool_.run(1, task);
    } else {
      background_.wait_until_unfinished(kBacklogPerBackgroundLane * background_.lanes() - 1);
      background_.start(1, task);
    }
    return batch.harness->cost(batch.first);
  }

  void attempt(Trial& trial, int lane, Checker& checker) {
    if (monotonic_seconds() >= ends_at_) return;
    CaseRecorder::CurrentCase current(connection_.recorder, lane, job_.deadline);
    begin_with_smallest_case(checker, current, trial.test_case);
    trial.outcome = connection_.check(checker, current, trial.test_case, Effort::search);
    connection_.or_end([&] { reporter_.send_suspects(trial.test_case, *trial.outcome); });
  }

  // Runs a tiny case before a user's kernel gets any other. If the kernel sizes a buffer in its first call
  // and never grows it, a large first call would hide that bug. The other lanes wait meanwhile.
  void begin_with_smallest_case(Checker& checker, CaseRecorder::CurrentCase& current, const Case& test_case) {
    if (test_case.source.file.empty()) return;
    const std::scoped_lock lock(first_calls_mutex_);
    const std::pair key(test_case.target, test_case.operands.front().dtype);
    if (first_calls_.contains(key)) return;
    const std::vector<const Harness*> harnesses = search_.harnesses();
    const auto focused = std::ranges::find(harnesses, test_case.target,
                                           [](const Harness* each) { return each->target().name; });
    Case smallest = test_case;
    for (auto& dim : smallest.dims) dim.value = 1;
    (focused != harnesses.end() ? **focused : harness_for(test_case.target)).limits().snap_dims(smallest);
    const std::optional<Case> first = fitted(test_case, std::move(smallest));
    if (first) connection_.check(checker, current, *first, Effort::search);
    first_calls_.insert(key);
  }

  Connection& connection_;
  const SearchRequest& job_;
  std::atomic<double> ends_at_ = job_.ends_at;
  Index runs_left_ = job_.runs;
  double started_at_ = monotonic_seconds();
  double modelled_seconds_ = 0;
  Search search_;
  GiantSchedule giants_;
  OpeningSchedule opening_;
  CorpusReader corpus_;
  BatchReporter reporter_;
  std::vector<std::pair<std::size_t, std::filesystem::path>> given_;  // each with its number in the job
  std::set<std::string> resting_;
  std::mutex first_calls_mutex_;
  std::set<std::pair<std::string, DType>> first_calls_;  // the targets and dtypes that have had one
  std::mutex mutex_;                                     // for the next two
  std::set<std::string> advised_to_rest_;
  std::set<std::string> spared_giants_;
  LanePool pool_;
  LaneBatches batches_;
  LanePool background_;
};

}  // namespace

// The job ends with the process, so its threads are never joined.
void add_search_handler(RequestHandlers& handlers) {
  handlers.add<SearchRequest>([](Connection& connection, const SearchRequest& job) {
    std::optional<SearchJob> job_state;
    connection.or_end([&] {
      SearchJob& state = job_state.emplace(connection, job);
      std::thread([&] { connection.or_end([&] { state.listen(); }); }).detach();
      state.run_given();
      state.run_with_libfuzzer();
    });
  });
}

}  // namespace ulpfuzz
