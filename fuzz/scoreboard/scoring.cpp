#include "fuzz/scoreboard/scoring.hpp"

#include "fuzz/search/search.hpp"
#include "kernels/runtime/catalog.hpp"
#include "kernels/runtime/sources.hpp"
#include "worker/lane_pool.hpp"

namespace ulpfuzz {
namespace {

class Scorer {
 public:
  ScoreReply score(Connection& connection, const ScoreRequest& request) {
    if (!request.source.file.empty()) choose_source(request.source);
    if (!pool_) pool_.emplace(request.lanes);
    const double started = monotonic_seconds();
    std::optional<CaseRecorder::CurrentCase> drawing(std::in_place, connection.recorder, 0, request.deadline);
    // A search of its own shares each target's time among the size classes.
    Search& search = searches_
                         .try_emplace(request.target, std::vector{&find_target(request.target)}, request.seed,
                                      Search::Style{.expands = true, .guided = false})
                         .first->second;
    const std::optional<Search::Batch> batch = search.decode(search.mutate("", request.seed));
    drawing.reset();
    if (!batch) return {};

    std::vector<ScoredCase> scored(static_cast<std::size_t>(std::min(batch->count, request.most_cases)));
    std::atomic<double> cost = 0;
    pool_->run(std::ssize(scored), [&](Index number, int lane, Checker& checker) {
      CaseRecorder::CurrentCase current(connection.recorder, lane, request.deadline);
      const auto mark = [&](const Case& test_case) {
        const CaseRun run = connection.run_case(current, test_case, [&](const Harness& harness) {
          return checker.check_and_show(harness, test_case);
        });
        const Marks marks = mark_run(test_case, run, checker);
        if (marks.alarms[kUlpfuzz] && !batch->harness->target().planted()) scored[number].accused = test_case;
        return marks;
      };
      connection.or_end([&] {
        const Case test_case = batch->make(number);
        cost += batch->harness->cost(test_case);
        scored[number].fuzzed = mark(test_case);
        scored[number].plain = mark(with_plain_values(batch->harness->op(), test_case));
      });
    });
    search.charge(*batch, cost);
    return {std::move(scored), monotonic_seconds() - started};
  }

 private:
  std::optional<LanePool> pool_;
  std::map<std::string, Search> searches_;
};

}  // namespace

void add_scoring_handler(RequestHandlers& handlers) {
  handlers.add<ScoreRequest>(
      [scorer = std::make_shared<Scorer>()](Connection& connection, const ScoreRequest& request) {
        return scorer->score(connection, request);
      });
}

}  // namespace ulpfuzz
