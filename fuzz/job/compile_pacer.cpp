#include "fuzz/job/compile_pacer.hpp"

#include <limits>
#include <utility>

#include "check/residency.hpp"
#include "core/clock.hpp"
#include "minimize/case_edits.hpp"

namespace ulpfuzz {
namespace {

// Shares of the clock. Opening cases and giants pay for their compiling out of their own.
constexpr double kDrawnCasesShare = 0.15;
constexpr double kProbesShare = 0.05;
constexpr double kPrecompiledShare = 0.3;  // Triton needs little of it, but torch.compile traces again
constexpr double kEachChangesShare = 0.01;

// Past this share in all, opening cases and giants wait, unless they were compiled ahead. Their own shares
// begin with an advance, which could take the whole of a short search.
constexpr double kLargestShareOfCompiling = 0.5;

// An allowance starts with this, and saves no more.
constexpr double kMostSavedSeconds = 1.5;

// A target compiles once its new cases have spent this much on it in all, and this much on average.
constexpr double kSecondsThatShowCompiling = 1;
constexpr double kLeastPriceOfCompiling = 0.002;

// For each second run, about so many of a case's other calls are open to delay by chance.
constexpr double kCallsDelayedByChance = 2;

// What is assumed of a target before its first case. It counts as one case among those that are measured.
constexpr double kAssumedPrice = 1;

constexpr double kSecondsOfPlannedCases = 1;

// So many of a target's planned cases do not wait for the workers that compile ahead to start.
constexpr Index kUrgentPlannedCases = 2;

constexpr int kTriesForAFreeChange = 2;

}  // namespace

double CompilePacer::Allowance::now() {
  const double time = monotonic_seconds();
  balance = std::min(kMostSavedSeconds, balance + share * (time - std::exchange(earned_until, time)));
  return balance;
}

bool CompilePacer::History::compiles() const {
  return new_seconds >=
         std::max(kSecondsThatShowCompiling, kLeastPriceOfCompiling * static_cast<double>(new_cases));
}

double CompilePacer::History::price() const {
  return (kAssumedPrice + std::max(new_seconds, 0.0)) / static_cast<double>(1 + new_cases);
}

CompilePacer::CompilePacer(const std::vector<const Harness*>& harnesses, const Settings& settings,
                           Precompiler& precompiler, Report report)
    : settings_(settings),
      precompiler_(precompiler),
      report_(std::move(report)),
      began_(monotonic_seconds()),
      random_(hash_text("compiling", settings.seed)),
      for_drawn_cases_{kDrawnCasesShare, kMostSavedSeconds, began_},
      for_probes_{kProbesShare, kMostSavedSeconds, began_},
      for_precompiled_{kPrecompiledShare, kMostSavedSeconds, began_} {
  for (const Harness* harness : harnesses) histories_.emplace(harness, History{Variants(*harness)});
}

bool CompilePacer::paces(const Harness& harness) const {
  return settings_.replaces_cases && harness.target().worker_kind == WorkerKind::python;
}

bool CompilePacer::compiles(const Harness& harness) const {
  const std::scoped_lock lock(mutex_);
  return histories_.at(&harness).compiles();
}

bool CompilePacer::can_wait_for_compiler() const {
  const std::scoped_lock lock(mutex_);
  double seconds = 0;
  for (const auto& [harness, history] : histories_)
    seconds += paces(*harness) && history.compiles() ? history.measured : 0;
  return seconds <= kLargestShareOfCompiling * (monotonic_seconds() - began_);
}

Index CompilePacer::room_for_planned(const Harness& harness) const {
  if (!paces(harness)) return std::numeric_limits<Index>::max();
  const bool can_wait = can_wait_for_compiler();
  const std::scoped_lock lock(mutex_);
  const History& history = histories_.at(&harness);
  const std::optional<Index> ready = precompiler_.planned_ready(harness);
  if (ready && history.new_cases >= kUrgentPlannedCases && precompiler_.serves(harness, std::nullopt))
    return *ready;
  if (!can_wait && history.compiles()) return ready.value_or(0);
  return 1 + static_cast<Index>(kSecondsOfPlannedCases / history.price());
}

void CompilePacer::compile_ahead(const Harness& harness, const Case& test_case) {
  const std::scoped_lock lock(mutex_);
  precompiler_.offer(harness, test_case, std::nullopt, [&] { return first_call_for(harness, test_case); });
}

double CompilePacer::seconds_in_first_calls() const {
  const std::scoped_lock lock(mutex_);
  return seconds_in_first_calls_;
}

// A user's kernel gets a tiny case before any other of a dtype. If it sizes a buffer in its first call and
// never grows it, a large first call would hide that bug.
std::optional<Case> CompilePacer::first_call_for(const Harness& harness, const Case& test_case) const {
  if (test_case.source.file.empty() ||
      histories_.at(&harness).begun.contains(test_case.operands.front().dtype))
    return std::nullopt;
  Case smallest = test_case;
  for (auto& dim : smallest.dims) dim.value = 1;
  harness.limits().snap_dims(smallest);
  return fitted(test_case, std::move(smallest));
}

// Returns the seconds of compiling. The target's other new cases wait meanwhile.
double CompilePacer::make_first_call(Lock& lock, const Harness& harness, const Case& test_case,
                                     const Check& check) {
  History& history = histories_.at(&harness);
  case_ended_.wait(lock, [&] { return !history.is_in_first_call; });
  const std::optional<Case> first = first_call_for(harness, test_case);
  history.begun.insert(test_case.operands.front().dtype);
  if (!first) return 0;
  history.is_in_first_call = true;
  const double seconds = run_timed(lock, harness, [&] { return check(*first, true); }).time.total;
  history.is_in_first_call = false;
  history.has_run = true;
  case_ended_.notify_all();
  seconds_in_first_calls_ += seconds;
  return seconds;
}

CompilePacer::Ran CompilePacer::run_timed(Lock& lock, const Harness& harness,
                                          const std::function<bool()>& check) {
  const Target& target = harness.target();
  const bool is_python = target.worker_kind == WorkerKind::python;
  History& history = histories_.at(&harness);
  const auto tell = [&](double seconds) {
    history.reported += seconds;
    report_(target, seconds);
  };
  lock.unlock();
  Ran ran{};
  {
    CompileTimer timer(target, [&](double seconds) {
      const std::scoped_lock telling(mutex_);
      tell(seconds);
    });
    ran.was_judged = check();
    // A pipeline's calls are not runs of one case.
    if (harness.pipeline() == nullptr) ran.time = timer.measured();
  }
  lock.lock();
  // While a native target compiles, the other lanes go on.
  for (double* seconds : {&ran.time.first_run, &ran.time.total, &ran.time.by_chance})
    *seconds /= is_python ? 1 : settings_.lanes;
  history.measured += ran.time.total;
  if (history.compiles() && history.measured > history.reported) tell(history.measured - history.reported);
  return ran;
}

double CompilePacer::run_new(Lock& lock, const Harness& harness, const Case& test_case, SizeClass size,
                             const Check& check) {
  History& history = histories_.at(&harness);
  const std::optional<double> seconds_ahead = precompiler_.withdraw(test_case);
  const double seconds_before = make_first_call(lock, harness, test_case, check);
  const auto [time, was_judged] = run_timed(lock, harness, [&] { return check(test_case, false); });
  if (seconds_ahead) precompiler_.note_use(harness, *seconds_ahead, time.first_run);
  // The first case also sets up its library.
  if (std::exchange(history.has_run, true) && seconds_ahead.value_or(0) == 0) {
    ++history.new_cases;
    history.new_seconds += time.total - kCallsDelayedByChance * time.by_chance;
  }
  if (was_judged && paces(harness) && !is_giant(harness, test_case))
    history.variants.add(test_case, size, random_);
  return seconds_before + time.total;
}

// Nothing if the plan gave no child.
std::optional<double> CompilePacer::run_child(Lock& lock, const Harness& harness,
                                              const std::optional<Variants::Plan>& plan, SizeClass size,
                                              const Check& check) {
  if (!plan) return std::nullopt;
  Variants& variants = histories_.at(&harness).variants;
  Random random(random_.bits());
  lock.unlock();
  const std::optional<Case> child = changed_case(harness, *plan->parent, plan->change, size, random);
  lock.lock();
  if (!child) {
    variants.note_no_child(*plan);
    return std::nullopt;
  }
  const auto [time, was_judged] = run_timed(lock, harness, [&] { return check(*child, false); });
  variants.note_child(*plan, size, was_judged ? &*child : nullptr, time.first_run - time.by_chance, random_);
  return time.total;
}

void CompilePacer::run_planned(const Harness& harness, const Case& test_case, const Check& check) {
  const SizeClass size = classify(harness, test_case);
  Lock lock(mutex_);
  run_new(lock, harness, test_case, size, check);
}

// Until enough cases have shown that they compile nothing, only a few run at a time. The others wait, and so
// a target that does not compile gets the cases that were drawn.
bool CompilePacer::run_unless_known_to_compile(Lock& lock, const Harness& harness, const Case& test_case,
                                               SizeClass size, const Check& check) {
  History& history = histories_.at(&harness);
  case_ended_.wait(lock, [&] {
    return history.compiles() || static_cast<double>(history.running) * history.price() < kAssumedPrice;
  });
  if (history.compiles()) return false;
  ++history.running;
  run_new(lock, harness, test_case, size, check);
  --history.running;
  case_ended_.notify_all();
  return true;
}

// Runs what may compile, if an allowance has the time: a case that was compiled ahead, a probe of a change,
// or the case that was drawn.
bool CompilePacer::run_if_affordable(Lock& lock, const Harness& harness, const Case& test_case,
                                     SizeClass size, const Check& check) {
  History& history = histories_.at(&harness);
  Variants& variants = history.variants;
  const auto charge = [](Allowance& allowance, auto run) {
    ++allowance.running;
    const std::optional<double> seconds = run();
    --allowance.running;
    allowance.balance = allowance.now() - seconds.value_or(0);
    return seconds.has_value();
  };
  if (for_precompiled_.has_a_turn()) {
    if (const std::optional<Case> ready = precompiler_.ready_spare(harness, size))
      return charge(for_precompiled_, [&] { return run_new(lock, harness, *ready, size, check); });
  }
  const auto probe = [&] {
    const double most_seconds = kEachChangesShare * (monotonic_seconds() - began_);
    return run_child(lock, harness, variants.plan_probe(size, most_seconds, random_), size, check);
  };
  if (for_probes_.has_a_turn() && charge(for_probes_, probe)) return true;

  const bool is_alone = for_drawn_cases_.running == 0;
  const double balance = for_drawn_cases_.now();
  // A size class with no case yet may borrow, or the others would take each second as it is earned.
  const bool can_afford = balance > static_cast<double>(for_drawn_cases_.running) * history.price() ||
                          (is_alone && !variants.has(size) && balance > -history.price());
  const bool runs_here = variants.empty() ? is_alone : can_afford && !precompiler_.serves(harness, size);
  return runs_here &&
         charge(for_drawn_cases_, [&] { return run_new(lock, harness, test_case, size, check); });
}

void CompilePacer::run_drawn(const Harness& harness, const Case& test_case, SizeClass size,
                             const Check& check) {
  Lock lock(mutex_);
  if (!paces(harness)) {
    run_new(lock, harness, test_case, size, check);
    return;
  }
  if (run_unless_known_to_compile(lock, harness, test_case, size, check)) return;
  precompiler_.offer(harness, test_case, size, [&] { return first_call_for(harness, test_case); });
  if (run_if_affordable(lock, harness, test_case, size, check)) return;
  Variants& variants = histories_.at(&harness).variants;
  for (int tries = 0; tries <= kTriesForAFreeChange; ++tries) {
    const auto plan = tries < kTriesForAFreeChange ? variants.plan_free(size, random_)
                                                   : variants.plan_values(size, random_);
    if (const std::optional<double> seconds = run_child(lock, harness, plan, size, check)) {
      // It may have compiled after all, as for a row that is rerun alone.
      for_drawn_cases_.balance = for_drawn_cases_.now() - *seconds;
      return;
    }
  }
}

}  // namespace ulpfuzz
