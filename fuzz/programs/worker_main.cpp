// ulpfuzz-worker: runs targets for a supervisor, which starts it with the descriptors of channel.hpp.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/case_json.hpp"
#include "core/parallel.hpp"
#include "fuzz/campaign/channel.hpp"
#include "fuzz/campaign/flight_recorder.hpp"
#include "fuzz/campaign/lane_pool.hpp"
#include "fuzz/check/repro_source.hpp"
#include "fuzz/programs/libfuzzer_driver.hpp"
#include "kernels/runtime/catalog.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kMostSuspectsPerGroup = 32;
constexpr double kUnsupportedCost = 100e3;

class Link {
 public:
  Link() : channel(Descriptor(kWorkerChannel)), recorder(Descriptor(kWorkerRecorder)) {}

  // With no clean-up: other lanes may be stuck in a broken context, and libFuzzer takes exit() for a crash.
  [[noreturn]] void send_and_end(const Json& message) {
    channel.send(message);
    std::_Exit(0);
  }

  template <class Body>
  auto or_end(Body body, std::string_view context = {}) noexcept {
    try {
      return body();
    } catch (const DeviceFault& fault) {
      send_and_end({{"type", "fault"}, {"text", fault.what()}});
    } catch (const std::exception& error) {
      send_and_end({{"type", "error"},
                    {"text", error.what() + std::string(context.empty() ? "" : "\nin the case ") +
                                 std::string(context)}});
    }
  }

  // An exception ends the process inside `or_end`, while the flight is still on record.
  Outcome check(Checker& checker, FlightRecorder::Flight& flight, const Case& item, Effort effort) {
    const std::string text = compact_text(to_json(item));
    flight.take_off(text);
    return or_end([&] { return checker.check(item, effort); },
                  std::string_view(text).substr(0, kLongestInput));
  }

  Channel channel;
  FlightRecorder recorder;
};

class SearchJob {
 public:
  SearchJob(Link& link, const Json& job)
      : link_(link),
        ends_at_(job.at("ends_at")),
        runs_left_(job.at("runs")),
        deadline_(job.at("deadline")),
        pool_(job.at("lanes")) {}

  double run_batch(const Search::Batch& batch, std::span<std::uint8_t> counters) {
    std::vector<std::optional<Result>> results(static_cast<std::size_t>(std::min(batch.count, runs_left_)));
    pool_.run(std::ssize(results), [&](Index number, int lane, Checker& checker) {
      if (monotonic_seconds() >= ends_at_) return;
      FlightRecorder::Flight flight(link_.recorder, lane, deadline_);
      Case item = link_.or_end([&] { return batch.make(number); });
      Outcome outcome = link_.check(checker, flight, item, Effort::search);
      link_.or_end([&] { send_suspects(item, outcome); });
      results[number] = {std::move(item), std::move(outcome)};
    });

    // In order, so that the feedback does not depend on the lanes' timing.
    double cost = 0;
    Tally tally;
    Json progress{{"type", "progress"},
                  {"target", batch.first.target},
                  {"kernels", Json::array()},
                  {"hits", Json::object()}};
    for (const std::optional<Result>& result : results) {
      if (!result) continue;
      const auto& [item, outcome] = *result;
      cost += outcome.status == Status::unsupported ? kUnsupportedCost : batch.subject->cost(item);
      tally.add(outcome);
      mark_features(item, batch.size, outcome, counters);
      report(*result, progress);
    }
    progress["tally"] = to_json(tally);
    link_.channel.send(progress);
    runs_left_ -= std::ssize(results);
    if (runs_left_ <= 0 || monotonic_seconds() >= ends_at_) link_.send_and_end({{"type", "done"}});
    return cost;
  }

 private:
  struct Result {
    Case item;
    Outcome outcome;
  };

  void report(const Result& result, Json& progress) {
    for (const Launch& launch : result.outcome.launches) {
      const std::uint64_t hash = hash_text(launch.kernel);
      if (kernels_.insert(hash).second) progress["kernels"].push_back(hash);
    }
    for (const Violation& violation : result.outcome.violations) {
      const std::string group = group_of(result.item.target, violation);
      progress["hits"][group] = progress["hits"].value(group, 0) + 1;
    }
  }

  // At once, as a later case of the batch may end the process.
  void send_suspects(const Case& item, const Outcome& outcome) {
    for (std::size_t i = 0; i < outcome.violations.size(); ++i) {
      const std::scoped_lock lock(suspects_mutex_);
      if (suspects_[group_of(item.target, outcome.violations[i])]++ >= kMostSuspectsPerGroup) continue;
      link_.channel.send(
          {{"type", "suspect"}, {"case", to_json(item)}, {"outcome", to_json(outcome)}, {"violation", i}});
    }
  }

  Link& link_;
  double ends_at_;
  Index runs_left_;
  double deadline_;
  LanePool pool_;
  std::set<std::uint64_t> kernels_;
  std::mutex suspects_mutex_;
  std::map<std::string, Index> suspects_;
};

void search(Link& link, const Json& job) {
  std::vector<const Target*> targets;
  for (const Json& name : job.at("targets")) targets.push_back(&find_target(name.get<std::string>()));
  const std::uint64_t seed = job.at("seed");
  Search search(targets, true, seed);
  SearchJob state(link, job);
  // Signals and deadlines are the supervisor's business. To libFuzzer, seed 0 means a random one.
  std::vector<std::string> arguments{"ulpfuzz-worker", "-seed=" + std::to_string(mix(seed) % 0x7fffffff + 1),
                                     "-verbosity=0",   "-reload=0",
                                     "-timeout=0",     "-report_slow_units=1000000",
                                     "-detect_leaks=0"};
  for (const char* signal : {"segv", "bus", "abrt", "ill", "fpe", "int", "term", "xfsz", "usr1", "usr2"}) {
    arguments.push_back(std::string("-handle_") + signal + "=0");
  }
  arguments.push_back(job.at("corpus"));
  // Between batches the mutator runs on this thread, and asks targets what they support.
  std::optional<FlightRecorder::Flight> mutator_flight(std::in_place, link.recorder, 0, job.at("deadline"));
  run_libfuzzer(arguments, search, [&](const Search::Batch& batch, std::span<std::uint8_t> counters) {
    mutator_flight.reset();
    const double cost = link.or_end([&] { return state.run_batch(batch, counters); });
    mutator_flight.emplace(link.recorder, 0, job.at("deadline"));
    return cost;
  });
}

Json repro(const Json& request) {
  try {
    return {
        {"type", "repro"},
        {"path", write_repro(case_from_json(request.at("case")), violation_from_json(request.at("violation")),
                             request.at("folder").get<std::string>())
                     .string()}};
  } catch (const UnsupportedCase& error) {
    return {{"type", "repro"}, {"unsupported", error.what()}};
  }
}

void serve(Link& link) {
  Checker checker;
  while (!link.channel.closed()) {
    const std::optional<std::string> line = link.channel.receive(60);
    if (!line) continue;
    const Json request = Json::parse(*line);
    if (request.at("type") == "search") return search(link, request);
    if (request.at("type") == "repro") {
      link.channel.send(repro(request));
      continue;
    }
    FlightRecorder::Flight flight(link.recorder, 0, request.at("deadline"));
    const Outcome outcome = link.check(checker, flight, case_from_json(request.at("case")), Effort::thorough);
    link.channel.send({{"type", "outcome"}, {"outcome", to_json(outcome)}});
  }
}

// Ctrl-C reaches the whole process group, but stopping is the supervisor's decision. Crashes are expected.
void depend_on_supervisor(const std::vector<std::string>& arguments) {
  const rlimit no_core_files{0, 0};
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || std::signal(SIGINT, SIG_IGN) == SIG_ERR ||
      std::signal(SIGTERM, SIG_IGN) == SIG_ERR || setrlimit(RLIMIT_CORE, &no_core_files) != 0) {
    throw EnvironmentError("cannot set up a worker: " + errno_message());
  }
  if (arguments.size() != 2 || arguments[1] != std::to_string(getppid()))
    throw InputError("only ulpfuzz starts this program");
}

}  // namespace
}  // namespace ulpfuzz

int main(int argc, char** argv) {
  using namespace ulpfuzz;
  return exit_status_of("ulpfuzz-worker", [&] {
    depend_on_supervisor({argv, argv + argc});
    keep_freed_memory();
    Link link;
    link.or_end([&] { serve(link); });
    return kExitClean;
  });
}
