#include "fuzz/job/search_job.hpp"

#include <atomic>
#include <bit>

#include "check/harm.hpp"
#include "findings/summary/size_classes.hpp"
#include "fuzz/job/corpus_folder.hpp"
#include "fuzz/job/lane_batches.hpp"
#include "fuzz/libfuzzer/driver.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/giants.hpp"
#include "fuzz/search/limited_values.hpp"
#include "fuzz/search/opening.hpp"
#include "fuzz/search/triggers.hpp"
#include "kernels/runtime/catalog.hpp"
#include "kernels/runtime/sources.hpp"
#include "worker/lane_pool.hpp"

namespace ulpfuzz {
namespace {

// The worker that confirms a giant needs as much memory again.
constexpr double kGiantsDeviceShare = 0.45;
constexpr double kGiantsHostShare = 0.25;
constexpr double kLongestGiant = 300;

constexpr Index kBacklogPerBackgroundLane = 4;

// A judged case waits about this long for the rest of its batch, and is then counted alone.
constexpr double kSecondsToAwaitBatch = 0.5;

constexpr Index kOpeningStepsForEachPrecompiler = 3;

// Every opening case is of a new kind, so a target that compiles pays this many times over for their time.
constexpr double kPriceOfACompilingOpening = 2;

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

// 0 if no target is on a GPU.
Index device_memory(const Search& search) {
  const auto is_on_gpu = [](const Harness* each) { return each->target().device == DeviceKind::gpu; };
  return std::ranges::any_of(search.harnesses(), is_on_gpu) ? device(DeviceKind::gpu).info().memory : 0;
}

// Replacing cases goes by the clock, and is a kind of guidance.
bool is_paced(const SearchRequest& job) { return job.heeds_clock && job.guided; }

GiantSchedule giant_schedule(const Search& search, const SearchRequest& job) {
  const auto memory = static_cast<double>(device_memory(search));
  return {search.harnesses(),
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
        search_(targets_of(connection, job), job_.seed,
                {.expands = true,
                 .guided = job.guided,
                 .focus = parse_focus(job.focus_dims, job.focus_dtypes),
                 .is_paced = is_paced(job)}),
        giants_(giant_schedule(search_, job)),
        opening_(search_.harnesses(), job.opening),
        corpus_(job.corpus, job_.seed),
        reporter_(connection.channel, known_findings_or_none(job.known)),
        precompiler_(precompiling_workers(job.lanes, device_memory(search_)), job.deadline),
        pacer_(search_.harnesses(), {is_paced(job), job.lanes, job.seed}, precompiler_,
               [this](const Target& target, double seconds) {
                 connection_.channel.send(SpentCompiling{target.name, seconds});
               }),
        pool_(job.lanes),
        batches_(connection, search_, corpus_, reporter_, pool_, pacer_, job,
                 std::bind_front(&SearchJob::attempt_of_batch, this)),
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
      search_.start_from(*batch);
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
      if (const std::optional<Message> message = connection_.channel.receive(kSecondsToAwaitBatch))
        take_advice(message->as<SearchAdvice>());
      if (job_.heeds_clock) reporter_.send_waiting(kSecondsToAwaitBatch);
    }
  }

 private:
  LanePool lanes_in_background(int lanes) const {
    if (background_lanes_for(lanes) == 0) return LanePool(0);
    return search_.has_batches() ? LanePool(background_lanes_for(lanes), 1 + lanes) : LanePool(lanes);
  }

  [[noreturn]] void report_and_end() {
    reporter_.send_waiting(0);
    connection_.send_and_end(SearchDone{});
  }

  void take_advice(const SearchAdvice& advice) {
    if (advice.stops) report_and_end();
    if (advice.ends) ends_at_ = 0;
    reporter_.learn_needs(advice.needs);
    const std::scoped_lock lock(mutex_);
    advised_to_rest_ = advice.resting;
    avoided_ = advice.avoided;
  }

  std::set<std::string> triggers_to_avoid(const std::string& target) {
    const std::scoped_lock lock(mutex_);
    const auto found = avoided_.find(target);
    return found == avoided_.end() ? std::set<std::string>() : found->second;
  }

  bool takes_no_giant(const std::string& target) {
    return resting_.contains(target) || triggers_to_avoid(target).contains(kGiantTensors);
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
      run_giant(*batch.harness, batch.first, Giant::dense, !batch.is_drawn);
    } else {
      cost = runs_alone(batch.size) ? run_costly(batch) : batches_.run(batch, count, counters);
    }
    runs_left_ -= count;
    modelled_seconds_ += (cost - batches_.take_refund()) * 1e-9 / kModelLanes;
    if (may_go_on() && pacer_.can_wait_for_compiler()) give_giants_a_turn();
    take_scheduled_turns();
    return cost;
  }

  // Ends the process if the search is over.
  void take_scheduled_turns() {
    while (may_go_on() && give_opening_a_turn()) {
    }
    if (may_go_on()) return;
    batches_.clear_lanes();
    background_.wait_until_unfinished(0);
    report_and_end();
  }

  double elapsed() const { return job_.heeds_clock ? monotonic_seconds() - started_at_ : modelled_seconds_; }

  // False if no opening cases are due. They give libFuzzer no feedback, as they do not derive from its input.
  bool give_opening_a_turn() {
    const double began = elapsed();
    const double in_first_calls = pacer_.seconds_in_first_calls();
    std::optional<OpeningSchedule::Turn> turn;
    {
      const CaseRecorder::CurrentCase current(connection_.recorder, 0, job_.deadline);
      precompile_opening();
      turn = opening_.take_turn({began, job_.runs - runs_left_}, [&](const Harness& harness) {
        return resting_.contains(harness.target().name) ? 0 : pacer_.room_for_planned(harness);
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
      const double seconds = run_apart(*turn->harness, trials);
      reporter_.send_progress(trials, "", {seconds});
    }
    runs_left_ -= std::ssize(trials);
    const double seconds = elapsed() - began;
    // A dtype's first call is not the opening's choice.
    opening_.charge(pacer_.replaces_cases_of(*turn->harness)
                        ? kPriceOfACompilingOpening *
                              std::max(0.0, seconds - pacer_.seconds_in_first_calls() + in_first_calls)
                        : seconds);
    return true;
  }

  void precompile_opening() {
    for (const Harness* harness : search_.harnesses()) {
      if (harness->target().worker_kind != WorkerKind::python || !pacer_.compiles(*harness)) continue;
      const Index steps = kOpeningStepsForEachPrecompiler * precompiler_.workers();
      for (const Case& test_case : opening_.look_ahead(*harness, steps))
        pacer_.compile_ahead(*harness, test_case);
    }
  }

  // Runs the cases with no batch beside them, a single one on every core. Returns the seconds taken.
  double run_apart(const Harness& harness, std::span<Trial> trials, bool is_given = false) {
    batches_.clear_lanes();
    const double started = monotonic_seconds();
    pool_.run(std::ssize(trials), [&](Index number, int lane, Checker& checker) {
      attempt(harness, trials[number], std::nullopt, is_given, lane, checker);
    });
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
    const auto [on_the_clock, was_judged] = run_giant(*turn->harness, turn->test_case, turn->kind);
    const double modelled = giant_seconds(*turn->harness, turn->test_case);
    giants_.charge(*turn, job_.heeds_clock ? on_the_clock : modelled, was_judged);
    modelled_seconds_ += modelled;
    --runs_left_;
  }

  // On every core. Returns the seconds that it took, and whether it was judged.
  std::pair<double, bool> run_giant(const Harness& harness, const Case& test_case, Giant kind,
                                    bool is_given = false) {
    std::vector<Trial> trials{{test_case}};
    const double seconds = run_apart(harness, trials, is_given);
    reporter_.send_progress(trials, kGiantName, {.seconds = seconds, .is_dense_giant = kind == Giant::dense});
    const std::optional<Outcome>& outcome = trials.front().outcome;
    return {seconds, outcome && outcome->status == Status::judged};
  }

  // A costly case gives no feedback: libFuzzer may have moved on by its end, and the cases that a seed gives
  // must not depend on the number of lanes.
  double run_costly(const Search::Batch& batch) {
    const auto task = [this, batch](Index /*number*/, int lane, Checker& checker) {
      const double started = monotonic_seconds();
      std::vector<Trial> trials{{batch.first}};
      attempt_of_batch(batch, trials.front(), lane, checker);
      connection_.or_end(
          [&] { reporter_.send_progress(trials, name_of(batch.size), {monotonic_seconds() - started}); });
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

  void attempt_of_batch(const Search::Batch& batch, Trial& trial, int lane, Checker& checker) {
    attempt(*batch.harness, trial, batch.is_drawn ? std::optional(batch.size) : std::nullopt, !batch.is_drawn,
            lane, checker);
  }

  // Takes the triggers of known crashes out of the case, unless the user gave it, and brings its values
  // within their limits. Returns why it must not run, if that cannot be done.
  std::optional<std::string> adapt(const Harness& harness, Case& test_case, bool is_given) {
    if (const std::set<std::string> triggers = triggers_to_avoid(test_case.target);
        !triggers.empty() && !is_given) {
      std::optional<Case> safe = without_triggers(harness, test_case, triggers);
      if (!safe || (is_giant(harness, test_case) && !is_giant(harness, *safe)))
        return "the search left it out, as such cases crash or hang";
      test_case = std::move(*safe);
    }
    if (!keep_values_within(value_limits_, harness.op(), test_case))
      return "--range holds no number of its dtype";
    return std::nullopt;
  }

  // Otherwise a bug at a rare size could be met once, on extreme values, and taken for a hazard.
  void prefer_ordinary_values(const Op& op, Checker& checker, CaseRecorder::CurrentCase& current,
                              Case& test_case, Outcome& outcome) {
    std::optional<MilderFailure> milder = find_milder_failure(op, test_case, outcome, [&](const Case& each) {
      return value_limits_.admits(op, each)
                 ? connection_.check(checker, current, each, Effort::search, /*uses_guard_pages=*/false)
                 : Outcome{};
    });
    // Such as a stray write.
    const auto would_be_lost = [&](const Violation& other) {
      const auto is_same = [&](const Violation& each) { return each.same_failure(other); };
      return other.severity == Severity::defect && !other.is_classed_by_harm() &&
             std::ranges::none_of(milder->outcome.violations, is_same);
    };
    if (!milder || std::ranges::any_of(outcome.violations, would_be_lost)) return;
    test_case = std::move(milder->test_case);
    outcome = std::move(milder->outcome);
  }

  // Those sizes may be costly, and a kernel may fail at all others, so ever fewer failures are tried there.
  void prefer_promised_sizes(const Harness& harness, Checker& checker, CaseRecorder::CurrentCase& current,
                             Case& test_case, Outcome& outcome) {
    std::optional<Case> resized = at_promised_sizes(harness.op(), test_case, outcome);
    if (!resized || !std::has_single_bit(++failures_at_other_sizes_) || !is_valid(harness, *resized)) return;
    Outcome again = connection_.check(checker, current, *resized, Effort::search, /*uses_guard_pages=*/false);
    if (!again.has_defect()) return;
    test_case = std::move(*resized);
    outcome = std::move(again);
  }

  // A case that was drawn for a size class may give way to another of that class, or to none.
  void attempt(const Harness& harness, Trial& trial, std::optional<SizeClass> drawn_for, bool is_given,
               int lane, Checker& checker) {
    if (monotonic_seconds() >= ends_at_) return;
    CaseRecorder::CurrentCase current(connection_.recorder, lane, job_.deadline);
    const auto adapt_and_note = [&](Case& test_case) {
      const auto dims = test_case.dims;
      std::optional<std::string> refusal = adapt(harness, test_case, is_given);
      trial.was_resized = trial.was_resized || test_case.dims != dims;
      return refusal;
    };
    const auto check = [&](Case test_case, bool is_first_call) {
      if (monotonic_seconds() >= ends_at_) return false;
      const std::optional<std::string> refusal = adapt_and_note(test_case);
      const bool uses_guard_pages = !triggers_to_avoid(test_case.target).contains(kGuardPages);
      Outcome outcome =
          refusal ? Outcome{Status::unsupported, *refusal}
                  : connection_.check(checker, current, test_case, Effort::search, uses_guard_pages);
      if (is_first_call) return outcome.status == Status::judged;
      prefer_ordinary_values(harness.op(), checker, current, test_case, outcome);
      prefer_promised_sizes(harness, checker, current, test_case, outcome);
      trial.outcome = std::move(outcome);
      trial.test_case = std::move(test_case);
      connection_.or_end([&] { reporter_.take_outcome(trial); });
      return trial.outcome->status == Status::judged;
    };
    connection_.or_end([&] {
      // The pacer must see the case as it will run. Those that it makes itself are adapted in `check`.
      adapt_and_note(trial.test_case);
      if (drawn_for) {
        pacer_.run_drawn(harness, trial.test_case, *drawn_for, check);
      } else {
        pacer_.run_planned(harness, trial.test_case, check);
      }
    });
  }

  Connection& connection_;
  const SearchRequest& job_;
  ValueLimits value_limits_ = parse_value_limits(job_.values, job_.ranges);
  std::atomic<double> ends_at_ = job_.ends_at;
  std::atomic<std::uint64_t> failures_at_other_sizes_ = 0;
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
  std::mutex mutex_;  // for the next two
  std::set<std::string> advised_to_rest_;
  std::map<std::string, std::set<std::string>> avoided_;
  Precompiler precompiler_;
  CompilePacer pacer_;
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
