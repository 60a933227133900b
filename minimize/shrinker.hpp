// The search for a smaller and simpler case with the same failure. docs/minimizing.md gives the method.
#pragma once

#include "minimize/case_edits.hpp"
#include "minimize/prober.hpp"

namespace ulpfuzz {

using Candidates = std::vector<std::optional<Case>>;  // those that are not valid are passed over

// Every case that has been the best one, the latest last. It is in order whenever an exception ends the
// search.
class Shrinker {
 public:
  Shrinker(Prober& prober, Finding start)
      : prober_(prober), harness_(harness_for(start.test_case.target)), steps_{std::move(start)} {}

  // Until no step helps. Throws OutOfTime and Interrupted.
  void run();

  const std::vector<Finding>& steps() const { return steps_; }
  Case best() const { return steps_.back().test_case; }
  const Violation& violation() const { return steps_.back().violation; }
  const Harness& harness() const { return harness_; }
  const Op& op() const { return harness_.op(); }
  Prober& prober() const { return prober_; }

  // The first candidate that shows the failure becomes the best case.
  bool take_first(const Candidates& candidates);

  // Likewise, of those that are smaller. An error that all but vanishes with the size is another bug's.
  bool take_smaller(const Candidates& candidates);

  // Forgets all but the first steps.
  void go_back_to(std::size_t steps) { steps_.resize(steps); }

  // `edit` changes a copy of the best case. Nothing if that leaves it as it was, or not valid.
  std::optional<Case> edited(const std::function<void(Case&)>& edit) const;

 private:
  bool take(const std::vector<Case>& cases, double least_excess);

  Prober& prober_;
  const Harness& harness_;
  std::vector<Finding> steps_;
};

// In shrink_dims.cpp. The first makes only the long jumps, which are cheap to try.
void jump_to_small_dims(Shrinker& shrinker);
void shrink_dims(Shrinker& shrinker);

// Where the sizes that fail are sparse, a change that passes may fail at another length of the longest dim.
bool take_at_another_length(Shrinker& shrinker, const Candidates& candidates);

// The sizes just above a case's that tell a threshold from sparse failures.
std::vector<Index> sizes_just_above(Index extent);

// In shrink_values.cpp.
void simplify_recipes(Shrinker& shrinker);
void simplify_values(Shrinker& shrinker);

}  // namespace ulpfuzz
