// A worker's part of a scoreboard: it draws a batch of one target, and has every judge mark each case.
#pragma once

#include "fuzz/scoreboard/judges.hpp"
#include "worker/server.hpp"

namespace ulpfuzz {

ULPFUZZ_MESSAGE(Marks, judged, known_fault, alarms, idle)

struct ScoredCase {
  Marks fuzzed;
  Marks plain;
  std::optional<Case> accused;  // if ulpfuzz objects to a sound target
};
ULPFUZZ_MESSAGE(ScoredCase, fuzzed, plain, accused)

struct ScoreReply {
  std::vector<ScoredCase> cases;
  double seconds;
};
ULPFUZZ_MESSAGE(ScoreReply, cases, seconds)

struct ScoreRequest {
  using Reply = ScoreReply;
  std::string target;
  TargetSource source;
  std::uint64_t seed;
  Index most_cases;
  int lanes;
  double deadline;
};
ULPFUZZ_MESSAGE(ScoreRequest, target, source, seed, most_cases, lanes, deadline)

void add_scoring_handler(RequestHandlers& handlers);

}  // namespace ulpfuzz
