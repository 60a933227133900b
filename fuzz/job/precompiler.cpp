#include "fuzz/job/precompiler.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <utility>

#include "core/parallel.hpp"
#include "fuzz/search/generator.hpp"
#include "worker/worker_process.hpp"

namespace ulpfuzz {
namespace {

constexpr int kLanesForEachPrecompiler = 3;
constexpr Index kBytesForEachPrecompiler = Index{8} << 30;

// Each worker keeps the memory of its largest case.
constexpr Index kMostPrecompiledBytes = Index{512} << 20;

constexpr Index kSparesForEachClass = 2;

// A target's planned cases get as many of the workers as this many of its size classes.
constexpr double kWeightOfPlannedCases = 2;

// Past this the workers are taken to lack idle cores.
constexpr double kLongestWaitForAnOffer = 30;

// The search gained nothing if it took this share of the worker's time again. A quick call tells nothing.
constexpr double kShareCompiledAgain = 0.6;
constexpr double kLeastTellingSeconds = 0.02;
constexpr Index kUselessInARow = 8;

// To import the target and to compile.
constexpr double kLongestPrecompilation = 1200;

// An idle worker holds device memory.
constexpr std::chrono::seconds kLongestIdleness{30};

constexpr int kPrecompilersNiceness = 10;

bool is_too_large_to_precompile(const Harness& harness, const Case& test_case) {
  Index bytes = 0;
  for (const Placement& placement : harness.placements(test_case)) {
    if (placement.access != Access::absent) bytes += placement.geometry.span() * size_of(placement.dtype);
  }
  return bytes > kMostPrecompiledBytes;
}

// What the checks rerun to see whether a row depends on the others. It may need a kernel of its own.
std::optional<Case> one_row_of(const Harness& harness, Case test_case) {
  const std::vector<DimSpec>& dims = harness.op().schema().dims;
  const auto row = std::ranges::find(dims, DimRole::row, &DimSpec::role);
  if (row == dims.end() || !harness.op().rows_are_independent(test_case) ||
      std::exchange(test_case.dim(row->name), 1) < 2)
    return std::nullopt;
  for (Operand& operand : test_case.operands) operand.overrides.clear();
  return is_valid(harness, test_case) ? std::optional(std::move(test_case)) : std::nullopt;
}

// Returns the seconds that the case's own call took, or nothing if the worker did not answer.
std::optional<double> make_calls(WorkerProcess& worker, const Harness& harness,
                                 const std::optional<Case>& earlier, const Case& test_case, double deadline) {
  const auto call = [&](const std::optional<Case>& each) {
    return !each || worker.ask(RepeatRequest{*each, 1, 0, deadline}, kLongestPrecompilation).has_value();
  };
  if (!call(earlier)) return std::nullopt;
  const double began = monotonic_seconds();
  if (!call(test_case)) return std::nullopt;
  const double seconds = monotonic_seconds() - began;
  return call(one_row_of(harness, test_case)) ? std::optional(seconds) : std::nullopt;
}

}  // namespace

bool Precompiler::takes_cases_of(const Harness& harness) const {
  const auto useless = useless_in_a_row_.find(&harness);
  return workers_ > 0 && harness.target().worker_kind == WorkerKind::python &&
         (useless == useless_in_a_row_.end() || useless->second < kUselessInARow);
}

void Precompiler::offer(const Harness& harness, const Case& test_case, std::optional<SizeClass> spare_for,
                        const std::function<std::optional<Case>()>& earlier) {
  const std::scoped_lock lock(mutex_);
  if (!takes_cases_of(harness)) return;
  const auto is_alike = [&](const std::shared_ptr<Offer>& each) {
    return each->harness == &harness && each->spare_for == spare_for;
  };
  if (spare_for && (std::ranges::count_if(offers_, is_alike) >= kSparesForEachClass ||
                    is_too_large_to_precompile(harness, test_case)))
    return;
  offers_.push_back(std::make_shared<Offer>(Offer{&harness, test_case, spare_for, earlier()}));
  while (std::ssize(threads_) < workers_)
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  has_work_.notify_one();
}

bool Precompiler::serves(const Harness& harness, std::optional<SizeClass> spare_for) const {
  const std::scoped_lock lock(mutex_);
  const double long_ago = monotonic_seconds() - kLongestWaitForAnOffer;
  return takes_cases_of(harness) && std::ranges::none_of(offers_, [&](const std::shared_ptr<Offer>& each) {
           return each->harness == &harness && each->spare_for == spare_for && !each->seconds &&
                  each->offered_at < long_ago;
         });
}

std::optional<Index> Precompiler::planned_ready(const Harness& harness) const {
  const std::scoped_lock lock(mutex_);
  std::optional<Index> count;
  for (const std::shared_ptr<Offer>& each : offers_) {
    if (each->harness != &harness || each->spare_for) continue;
    if (!each->seconds) return count.value_or(0);
    count = count.value_or(0) + 1;
  }
  return count;
}

std::optional<Case> Precompiler::ready_spare(const Harness& harness, SizeClass size) const {
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<Offer>& each : offers_) {
    if (each->harness == &harness && each->spare_for == size && each->seconds) return each->test_case;
  }
  return std::nullopt;
}

std::optional<double> Precompiler::withdraw(const Case& test_case) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(offers_, test_case, &Offer::test_case);
  if (found == offers_.end()) return std::nullopt;
  const std::optional<double> seconds = (*found)->seconds;
  offers_.erase(found);
  return seconds;
}

void Precompiler::note_use(const Harness& harness, double seconds_ahead, double seconds_in_search) {
  if (std::max(seconds_ahead, seconds_in_search) < kLeastTellingSeconds) return;
  const std::scoped_lock lock(mutex_);
  if (!takes_cases_of(harness)) return;
  Index& useless = useless_in_a_row_[&harness];
  useless = seconds_in_search > kShareCompiledAgain * seconds_ahead ? useless + 1 : 0;
  if (!takes_cases_of(harness))
    std::erase_if(offers_, [&](const std::shared_ptr<Offer>& each) { return each->harness == &harness; });
}

// The oldest of the kind that has the fewest in hand. Null if none is waiting.
std::shared_ptr<Precompiler::Offer> Precompiler::next_offer() const {
  std::map<std::pair<const Harness*, std::optional<SizeClass>>, double> in_hand;
  const auto load = [&](const Offer& each) -> double& { return in_hand[{each.harness, each.spare_for}]; };
  for (const std::shared_ptr<Offer>& each : offers_) {
    if (each->is_begun) load(*each) += each->spare_for ? 1 : 1 / kWeightOfPlannedCases;
  }
  std::shared_ptr<Offer> next;
  for (const std::shared_ptr<Offer>& each : offers_) {
    if (!each->is_begun && (!next || load(*each) < load(*next))) next = each;
  }
  return next;
}

// A worker ends with the thread that started it, and has that thread's priority.
void Precompiler::work(const std::stop_token& stop) {
  setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()), kPrecompilersNiceness);
  std::optional<WorkerProcess> worker;
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    if (!has_work_.wait_for(lock, stop, kLongestIdleness, [this] { return next_offer() != nullptr; })) {
      lock.unlock();
      worker.reset();
      continue;
    }
    const std::shared_ptr<Offer> offer = next_offer();
    offer->is_begun = true;
    lock.unlock();

    std::optional<double> seconds;
    if (!is_too_large_to_precompile(*offer->harness, offer->test_case)) {
      try {
        if (!worker) worker.emplace(WorkerSettings{.deadline = deadline_, .stop = stop}, WorkerKind::python);
        seconds = make_calls(*worker, *offer->harness, offer->earlier, offer->test_case, deadline_);
      } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the search will meet it itself
      }
      if (!seconds) worker.reset();
    }
    lock.lock();
    offer->seconds = seconds.value_or(0);
  }
}

int precompiling_workers(int lanes, Index device_bytes) {
  const Index bytes = device_bytes > 0 ? std::min(device_bytes, host_memory()) : host_memory();
  return static_cast<int>(
      std::min<Index>(lanes / kLanesForEachPrecompiler, bytes / kBytesForEachPrecompiler));
}

}  // namespace ulpfuzz
