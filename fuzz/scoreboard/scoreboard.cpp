#include "fuzz/scoreboard/scoreboard.hpp"

#include <fmt/format.h>

#include "core/random.hpp"

namespace ulpfuzz {
namespace {

// Batches are small, so that every target is reached within a minute.
constexpr Index kLargestScoredBatch = 32;
constexpr int kMostUnexplainedDeaths = 5;

// Gives the targets batches in turn, until the time or the runs are used up.
class Round {
 public:
  Round(const CampaignSettings& settings, Scoreboard& board)
      : settings_(settings),
        board_(board),
        workers_({settings.deadline}),
        random_(settings.seed),
        left_(settings.targets) {}

  void run() {
    const double ends_at = monotonic_seconds() + settings_.seconds;
    // Where a seed has to repeat, the clock must not choose.
    const auto had = [&](const Target* target) {
      const TargetScore& score = board_.targets[target->name];
      return settings_.runs == kNoRunLimit ? score.seconds : static_cast<double>(runs_of_[target]);
    };
    while (!left_.empty() && runs_ < settings_.runs && monotonic_seconds() < ends_at)
      score_batch(*std::ranges::min(left_, {}, had));
  }

 private:
  void score_batch(const Target& target) {
    if (!worker_ || worker_->death() || worker_->kind() != target.worker_kind)
      worker_.emplace(workers_.settings(), target.worker_kind);
    const Index fair_share = ceil_div(std::min(settings_.runs - runs_, kLargestDim), std::ssize(left_));
    const double started = monotonic_seconds();
    const auto reply = worker_->ask(ScoreRequest{target.name, target.source, random_.bits(),
                                                 std::min(kLargestScoredBatch, fair_share), settings_.lanes,
                                                 settings_.deadline});
    TargetScore& score = board_.targets[target.name];
    if (!reply) {
      score.seconds += monotonic_seconds() - started;
      return find_fatal_case(target, score);
    }
    for (const auto& [fuzzed, plain, accused] : reply->cases) {
      // A batch's cases run side by side, so each is given an equal part of its time.
      score.seconds += reply->seconds / static_cast<double>(reply->cases.size());
      score.data[kFuzzed].add(fuzzed, score.seconds);
      score.data[kPlain].add(plain, score.seconds);
      if (accused && confirmations_[&target]++ < kLargestScoredBatch)
        keep_findings(*accused, check_alone(*accused));
    }
    runs_ += std::max<Index>(std::ssize(reply->cases), 1);
    runs_of_[&target] += std::max<Index>(std::ssize(reply->cases), 1);
  }

  // A worker that is killed, or finds no memory, says nothing of its case.
  Outcome check_alone(const Case& test_case) {
    try {
      return checker_.check(test_case);
    } catch (const WorkerLost& lost) {
      return {Status::out_of_memory, lost.what()};
    }
  }

  // A crash or a hang counts for every judge, and ends the target's turns.
  void find_fatal_case(const Target& target, TargetScore& score) {
    const Marks fatal{.judged = true, .alarms = Alarms().set()};
    for (const CaseRecorder::Suspect& suspect : worker_->death()->suspects) {
      if (!Json::accept(suspect.case_text)) continue;
      const Case test_case = case_from_json(Json::parse(suspect.case_text));
      const Outcome outcome = check_alone(test_case);
      if (outcome.crash_or_hang() == nullptr) continue;
      if (!target.planted()) keep_findings(test_case, outcome);
      score.data[kFuzzed].add(fatal, score.seconds);
      const Case plain = with_plain_values(harness_for(test_case.target).op(), test_case);
      if (plain == test_case || check_alone(plain).crash_or_hang() != nullptr)
        score.data[kPlain].add(fatal, score.seconds);
      std::erase(left_, &target);
      return;
    }
    // A crash that does not repeat must not take the other targets' time, or end their run.
    if (++unexplained_deaths_[&target] < kMostUnexplainedDeaths) return;
    fmt::print(stderr, "Leaving out the rest of {}, as its workers keep dying: {}.\n", target.name,
               worker_->death()->cause);
    std::erase(left_, &target);
  }

  // Saves the first finding of each group.
  void keep_findings(const Case& test_case, const Outcome& outcome) {
    for (const Violation& violation : outcome.violations) {
      if (is_objection(violation) && groups_.insert(group_of(test_case.target, violation)).second)
        save_finding(board_.sound_findings.emplace_back(Finding{test_case, violation, outcome.launches}),
                     settings_.folder / "findings");
    }
  }

  const CampaignSettings& settings_;
  Scoreboard& board_;
  Workers workers_;
  IsolatedChecker checker_{workers_};
  std::optional<WorkerProcess> worker_;
  Random random_;
  std::vector<const Target*> left_;
  Index runs_ = 0;
  std::map<const Target*, Index> runs_of_;
  std::map<const Target*, Index> confirmations_;
  std::set<std::string> groups_;
  std::map<const Target*, int> unexplained_deaths_;
};

}  // namespace

void Score::add(const Marks& marks, double seconds) {
  if (!marks.judged) return;
  ++(marks.known_fault ? known_faults : cases);
  for (int judge = 0; judge < kJudges; ++judge) {
    if (!marks.alarms[judge]) continue;
    JudgeScore& score = judges.at(judge);
    ++score.alarms;
    if (marks.idle[judge]) ++score.idle_alarms;
    if (!marks.idle[judge] && !score.first) score.first = {cases, seconds};
  }
}

Standing Scoreboard::standing(Data data, Judge judge) const {
  Standing sum;
  for (const auto& [name, target] : targets) {
    const Score& score = target.data.at(data);
    const JudgeScore& own = score.judges.at(judge);
    const Index alarms = own.alarms - own.idle_alarms;
    sum.known_faults += score.known_faults;
    if (score.cases == 0) continue;
    ++(target.planted ? sum.bugs : sum.sound_targets);
    (target.planted ? sum.planted_cases : sum.sound_cases) += score.cases;
    (target.planted ? sum.planted_alarms : sum.false_alarms) += alarms;
    if (target.planted && alarms == 0) sum.missed.push_back(name);
    if (target.planted && own.alarms == 0) ++sum.silent;
    if (!target.planted && alarms > 0) sum.accused.push_back(name);
  }
  return sum;
}

Index Scoreboard::cases() const {
  const Standing ours = standing(kFuzzed, kUlpfuzz);
  return ours.planted_cases + ours.sound_cases + ours.known_faults;
}

Scoreboard keep_score(const CampaignSettings& settings, double planted_deadline) {
  const double started = monotonic_seconds();
  CampaignSettings planted = settings;
  CampaignSettings sound = settings;
  std::erase_if(planted.targets, std::not_fn(&Target::planted));
  std::erase_if(sound.targets, std::mem_fn(&Target::planted));
  planted.deadline = planted_deadline;
  if (!planted.targets.empty() && !sound.targets.empty()) {
    planted.seconds = sound.seconds = settings.seconds / 2;
    sound.runs = settings.runs / 2;
    planted.runs = settings.runs - sound.runs;
  }

  Scoreboard board{.seed = settings.seed};
  for (const Target* target : settings.targets) board.targets[target->name].planted = target->planted();
  try {
    Round(planted, board).run();
    Round(sound, board).run();
  } catch (const Interrupted&) {
    board.interrupted = true;
  }
  board.seconds = monotonic_seconds() - started;
  return board;
}

void list_fields(auto&& field, Standing& it) {
  ULPFUZZ_MEMBERS(bugs, missed, silent, planted_cases, planted_alarms, sound_targets, accused, sound_cases,
                  false_alarms, known_faults);
}

void list_fields(auto&& field, Moment& it) { ULPFUZZ_MEMBERS(cases, seconds); }

void list_fields(auto&& field, JudgeScore& it) { ULPFUZZ_MEMBERS(alarms, idle_alarms, first); }

void list_fields(auto&& field, Score& it) {
  ULPFUZZ_MEMBERS(cases, known_faults);
  Json judges;
  for (int judge = 0; judge < kJudges; ++judge)
    judges[kJudgeNames.at(judge)] = FieldWriter::object_of(it.judges.at(judge));
  field.write_only("judges", judges);
}

Json to_json(const Scoreboard& board) {
  Json json{{"format", kFileFormat},
            {"seed", board.seed},
            {"seconds", board.seconds},
            {"cases", board.cases()},
            {"interrupted", board.interrupted}};
  for (const char* list : {"judges", "targets", "findings"}) json[list] = Json::array();
  for (int judge = 0; judge < kJudges; ++judge) {
    Json& entry = json["judges"].emplace_back(Json{{"name", kJudgeNames.at(judge)}});
    for (const Data data : {kFuzzed, kPlain})
      entry[kDataNames.at(data)] = FieldWriter::object_of(board.standing(data, static_cast<Judge>(judge)));
  }
  for (const auto& [name, target] : board.targets) {
    Json& entry = json["targets"].emplace_back(
        Json{{"name", name}, {"planted", target.planted}, {"seconds", target.seconds}});
    for (const Data data : {kFuzzed, kPlain})
      entry[kDataNames.at(data)] = FieldWriter::object_of(target.data.at(data));
  }
  for (const Finding& finding : board.sound_findings) json["findings"].push_back(summary_json(finding));
  return json;
}

}  // namespace ulpfuzz
