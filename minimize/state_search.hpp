// Finds the earlier calls after which a case fails, though it is right as the first call of a process.
#pragma once

#include "worker/isolated_checker.hpp"

namespace ulpfuzz {

// Every trial runs in a fresh worker. The functions throw what IsolatedChecker throws.
class StateSearch {
 public:
  StateSearch(IsolatedChecker& checker, Case test_case) : checker_(checker), case_(std::move(test_case)) {}

  // For a case that has passed alone, but showed `seen` in a worker that had run `history`, which may be
  // empty.
  std::optional<Finding> find(const Violation& seen, const CaseHistory& history);

  // For a case that fails a check, which makes many calls. Returns a finding if the first call is right and
  // the calls after some point are wrong.
  std::optional<Finding> find_in_repeats();

  // Tries only the likeliest earlier call, the same case with other values. A wrong guess costs one worker.
  std::optional<Finding> find_after_twin();

  // The gravest defect of the case after these calls.
  std::optional<Finding> try_after(const EarlierCalls& earlier);

  // Leaves out the calls that are not needed, until the clock is past `ends_at`.
  Finding with_fewer_calls(Finding finding, double ends_at);

 private:
  std::optional<Finding> try_in_turn(const Violation& seen, const CaseHistory& history);
  std::optional<Finding> try_twice(const EarlierCalls& earlier);
  std::optional<Finding> try_repeats(Index most_calls, double seconds);
  std::vector<EarlierCalls> guesses() const;
  EarlierCalls calls_in(const CaseHistory& history) const;

  IsolatedChecker& checker_;
  Case case_;
};

}  // namespace ulpfuzz
