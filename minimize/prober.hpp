// Asks a worker whether cases show one particular failure.
#pragma once

#include <functional>
#include <span>
#include <unordered_map>

#include "findings/finding.hpp"
#include "worker/workers.hpp"

namespace ulpfuzz {

class OutOfTime : public std::runtime_error {
 public:
  OutOfTime() : std::runtime_error("out of time") {}
};

// Bits that differ between runs or batches, where the contract allows it: a healthy target has these too.
bool is_background(const Violation& violation);

// The violation to follow when none was recorded: a defect before a hazard. Null if there is none.
const Violation* gravest(const Outcome& outcome);

// What makes a failure the same one, beyond its kind, severity and symptom.
class Failure {
 public:
  // Any violation of that kind, severity and symptom will do.
  explicit Failure(Violation violation) : violation_(std::move(violation)) {}

  // It must also be in the same operand and the same family of kernels, and a crash must have the same cause.
  Failure(Violation violation, const std::vector<Launch>& launches);

  const Violation& violation() const { return violation_; }
  const Violation* find_in(const Outcome& outcome) const;
  bool shares_kernels(const Outcome& outcome) const;

 private:
  Violation violation_;
  bool strict_ = false;
  std::vector<std::string> families_;
};

enum class Answer { fails, passes, differs, undecided, unchecked };

struct Probe {
  Answer answer = Answer::unchecked;
  Outcome outcome;      // one that shows the failure, if any did
  Violation violation;  // the failure as it showed there
  Rate rate;
};

class Prober {
 public:
  Prober(Workers& workers, const Case& sample, Failure failure);

  // Checks the case again and again, alone, to learn how often it fails. It gives up on a failure that has
  // not shown after `most_tries`, or after about `seconds`. A large case affords few tries in that time, so
  // for its first few dozen it gets `patience` seconds.
  Probe measure(const Case& test_case, Index most_tries, double seconds, double patience = 0);

  // Thoroughly and with the full deadline, as the first thing that a fresh worker runs.
  Outcome check_afresh(const Case& test_case);

  // From here on, a case is checked often enough to find a failure that shows at this rate.
  void set_rate(Rate rate);
  void aim(Failure failure, Rate rate);
  const Failure& failure() const { return failure_; }

  // A step that is missed costs little, but a claim that a case passes needs many tries if the failure is
  // flaky.
  void be_sure_of_passes();

  // Answers are remembered. These three throw OutOfTime once the clock is past `ends_at`.
  const Probe& probe(const Case& test_case);
  std::vector<const Probe*> probe_all(std::span<const Case> cases);

  // The first that fails, also when it is run once more and alone.
  std::optional<std::size_t> first_failing(std::span<const Case> cases);

  // Modelled nanoseconds for an answer, and what one scan over many sizes may cost in all.
  double cost(const Case& test_case) const;
  double scan_budget() const;

  // Each failure costs a worker.
  bool is_fatal() const;

  // Whether probes of cases like this one should be few.
  bool is_dear(const Case& test_case) const;

  Index checks() const { return checks_; }

  double ends_at = HUGE_VAL;
  std::function<void()> on_waiting = [] {};

  // For a target that keeps state: runs each case in a worker of its own, in place of the shared one.
  std::function<Outcome(const Case&)> run_apart;

 private:
  struct Manner {
    Effort effort;
    double deadline;
    bool side_by_side = false;
    bool timed = true;
  };

  Manner quick_manner() const;
  std::vector<Outcome> run(std::span<const Case> cases, Manner manner);
  void count(Outcome outcome, Probe& probe) const;
  Probe probe_repeatedly(const Case& test_case);
  void probe_next(std::span<const Case> cases, std::vector<Probe*>& answers);

  Workers& workers_;
  DeviceKind device_;
  Failure failure_;
  double deadline_;
  Index tries_ = 1;
  Index tries_for_a_pass_ = 0;
  Index checks_ = 0;
  std::unique_ptr<WorkerProcess> worker_;
  std::unordered_map<std::uint64_t, Probe> known_;
};

}  // namespace ulpfuzz
