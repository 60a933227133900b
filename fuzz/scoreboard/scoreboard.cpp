#include "fuzz/scoreboard/scoreboard.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

fs::path make_new_folder(const fs::path& parent) {
  std::error_code error;
  fs::create_directories(parent, error);
  std::string name = parent / "scoreboard-XXXXXX";
  if (!error && mkdtemp(name.data()) != nullptr) return name;
  throw InputError(fmt::format("cannot make a folder in {}: {}", parent.string(),
                               error ? error.message() : errno_message()));
}

// One campaign, which is heard out.
class Round {
 public:
  Round(CampaignSettings settings, Scoreboard& board) : settings_(std::move(settings)), board_(board) {
    settings_.keeps_score = true;
    settings_.minimizing_share = 0;
    for (const Target* target : settings_.targets) board.targets[target->name].planted = target->planted();
  }

  // False if it was interrupted.
  bool run() {
    const Summary summary = Campaign(settings_).run(
        {.on_finding = [this](const Finding& finding) { findings.push_back(finding); },
         .on_batch = [this](const Json& batch) { count(batch); },
         .on_fatal = [this](const Case& test_case) { count_fatal(test_case); }});
    if (!summary.failure.empty()) throw EnvironmentError(summary.failure);
    if (!summary.errors.empty()) throw EnvironmentError(summary.errors.front());
    if (summary.state == RunState::interrupted) return false;
    try {
      try_plain_twins();
      return true;
    } catch (const Interrupted&) {
      return false;
    }
  }

  std::vector<Finding> findings;

 private:
  // A batch's cases run side by side, so each is given an equal part of its time.
  void count(const Json& batch) {
    TargetScore& target = board_.targets.at(batch.at("target"));
    for (const Json& runs : batch.at("marks")) {
      target.seconds += batch.at("seconds").get<double>() / static_cast<double>(batch.at("marks").size());
      for (const Data data : {kFuzzed, kPlain})
        target.data[data].add(marks_from_json(runs.at(data)), target.seconds);
    }
    last_heard_ = monotonic_seconds();
  }

  void add_fatal(const std::string& name, Data data) {
    TargetScore& target = board_.targets.at(name);
    target.data[data].add({.judged = true, .alarms = std::bitset<kJudges>().set()}, target.seconds);
  }

  void count_fatal(const Case& test_case) {
    board_.targets.at(test_case.target).seconds += monotonic_seconds() - last_heard_;
    last_heard_ = monotonic_seconds();
    add_fatal(test_case.target, kFuzzed);
    const Case plain = with_plain_values(test_case);
    plain == test_case ? add_fatal(test_case.target, kPlain) : untried_.push_back(plain);
  }

  // Those whose worker died before it came to them.
  void try_plain_twins() {
    IsolatedChecker checker(settings_.deadline, settings_.folder / "worker.log");
    for (const Case& test_case : untried_) {
      const auto is_fatal = [](const Violation& each) {
        return each.kind == Kind::crash || each.kind == Kind::hang;
      };
      if (std::ranges::any_of(checker.check(test_case).violations, is_fatal))
        add_fatal(test_case.target, kPlain);
    }
  }

  CampaignSettings settings_;
  Scoreboard& board_;
  double last_heard_ = monotonic_seconds();
  std::vector<Case> untried_;
};

Json standing_json(const Standing& standing) {
  return {{"bugs", standing.bugs},
          {"missed", standing.missed},
          {"silent", standing.silent},
          {"planted_cases", standing.planted_cases},
          {"planted_alarms", standing.planted_alarms},
          {"sound_targets", standing.sound_targets},
          {"accused", standing.accused},
          {"sound_cases", standing.sound_cases},
          {"false_alarms", standing.false_alarms},
          {"known_faults", standing.known_faults}};
}

Json score_json(const Score& score) {
  Json json{{"cases", score.cases}, {"known_faults", score.known_faults}};
  for (int judge = 0; judge < kJudges; ++judge) {
    const auto& [alarms, idle_alarms, first] = score.judges.at(judge);
    json["judges"][std::string(kJudgeNames.at(judge))] = {
        {"alarms", alarms},
        {"idle_alarms", idle_alarms},
        {"first", first ? Json{{"cases", first->cases}, {"seconds", first->seconds}} : Json()}};
  }
  return json;
}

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
  const fs::path folder = make_new_folder(settings.folder);
  CampaignSettings planted = settings;
  CampaignSettings sound = settings;
  std::erase_if(planted.targets, std::not_fn(&Target::planted));
  std::erase_if(sound.targets, std::mem_fn(&Target::planted));
  planted.folder = folder / "planted";
  planted.deadline = planted_deadline;
  sound.folder = folder / "sound";
  if (!planted.targets.empty() && !sound.targets.empty()) {
    planted.seconds = sound.seconds = settings.seconds / 2;
    sound.runs = settings.runs / 2;
    planted.runs = settings.runs - sound.runs;
  }

  Scoreboard board{.seed = settings.seed};
  board.interrupted = !Round(planted, board).run();
  if (!board.interrupted) {
    Round round(sound, board);
    board.interrupted = !round.run();
    for (const Finding& finding : round.findings) {
      if (finding.violation.severity == Severity::defect || finding.violation.kind == Kind::spike)
        board.sound_findings.push_back(finding);
    }
  }
  if (std::error_code ignored; !fs::exists(sound.folder / "hits", ignored)) fs::remove_all(folder, ignored);
  board.seconds = monotonic_seconds() - started;
  return board;
}

Json to_json(const Scoreboard& board) {
  Json json{{"format", kFileFormat},
            {"seed", board.seed},
            {"seconds", board.seconds},
            {"cases", board.cases()},
            {"interrupted", board.interrupted},
            {"judges", Json::array()},
            {"targets", Json::array()},
            {"findings", Json::array()}};
  for (int judge = 0; judge < kJudges; ++judge) {
    Json entry{{"name", kJudgeNames.at(judge)}};
    for (const Data data : {kFuzzed, kPlain})
      entry[std::string(kDataNames.at(data))] =
          standing_json(board.standing(data, static_cast<Judge>(judge)));
    json["judges"].push_back(entry);
  }
  for (const auto& [name, target] : board.targets) {
    Json entry{{"name", name}, {"planted", target.planted}, {"seconds", target.seconds}};
    for (const Data data : {kFuzzed, kPlain})
      entry[std::string(kDataNames.at(data))] = score_json(target.data.at(data));
    json["targets"].push_back(entry);
  }
  for (const Finding& finding : board.sound_findings) json["findings"].push_back(summary_json(finding));
  return json;
}

}  // namespace ulpfuzz
