// Searches planted and sound targets, and counts what each judge misses and what it accuses falsely.
#pragma once

#include "fuzz/campaign/campaign.hpp"
#include "fuzz/scoreboard/scoring.hpp"

namespace ulpfuzz {

// Each case is run with the values that the search drew, and again with plain ones.
enum Data { kFuzzed, kPlain, kDataKinds };

constexpr std::array<std::string_view, kDataKinds> kDataNames{"fuzzed", "plain"};

// A point in the search of one target, not counting the time that went to others.
struct Moment {
  Index cases = 0;
  double seconds = 0;
};

struct JudgeScore {
  Index alarms = 0;
  Index idle_alarms = 0;        // alarms that a sound target sets off too, on the same case
  std::optional<Moment> first;  // the first alarm that is not idle
};

// The judges' alarms for one target, on one kind of data.
struct Score {
  Index cases = 0;
  Index known_faults = 0;  // counted for no judge, and not in `cases`
  std::array<JudgeScore, kJudges> judges;

  void add(const Marks& marks, double seconds);
};

struct TargetScore {
  bool planted = false;
  double seconds = 0;
  std::array<Score, kDataKinds> data;
};

// One judge's totals on one kind of data, over the targets that had a case.
struct Standing {
  Index bugs = 0;
  std::vector<std::string> missed;  // no alarm but idle ones
  Index silent = 0;                 // no alarm at all
  Index planted_cases = 0;
  Index planted_alarms = 0;  // without the idle ones
  Index sound_targets = 0;
  std::vector<std::string> accused;
  Index sound_cases = 0;
  Index false_alarms = 0;
  Index known_faults = 0;
};

struct Scoreboard {
  std::uint64_t seed = 0;
  std::map<std::string, TargetScore> targets;
  std::vector<Finding> sound_findings;  // what ulpfuzz's alarms on sound targets gave when run again alone
  double seconds = 0;
  bool interrupted = false;

  Standing standing(Data data, Judge judge) const;
  Index cases() const;  // with the drawn values; their plain copies are not counted
};

// The planted targets get half of the time and the runs, and the sound ones the other half. The findings
// on sound targets are saved in the settings' folder.
Scoreboard keep_score(const CampaignSettings& settings, double planted_deadline);

Json to_json(const Scoreboard& board);

}  // namespace ulpfuzz
