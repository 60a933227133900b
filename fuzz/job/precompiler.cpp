#include "fuzz/job/precompiler.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include "core/parallel.hpp"
#include "worker/worker_process.hpp"

namespace ulpfuzz {
namespace {

constexpr int kLanesForEachPrecompiler = 3;
constexpr Index kBytesForEachPrecompiler = Index{8} << 30;

// Each worker keeps the memory of its largest case.
constexpr Index kMostPrecompiledBytes = Index{512} << 20;

constexpr Index kSparesForEachClass = 2;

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

}  // namespace

bool Precompiler::Use::is_useless() const { return useless_in_a_row >= kUselessInARow; }

void Precompiler::offer_planned(const Harness& harness, const Case& test_case) {
  offer({&harness, test_case});
}

void Precompiler::offer_spare(const Harness& harness, const Case& test_case, SizeClass size) {
  if (!is_too_large_to_precompile(harness, test_case)) offer({&harness, test_case, size});
}

void Precompiler::offer(Offer offer) {
  const std::scoped_lock lock(mutex_);
  const auto is_alike = [&](const std::shared_ptr<Offer>& each) {
    return each->harness == offer.harness && each->spare_for == offer.spare_for;
  };
  if (workers_ == 0 || offer.harness->target().worker_kind != WorkerKind::python ||
      uses_[offer.harness].is_useless() ||
      (offer.spare_for && std::ranges::count_if(offers_, is_alike) >= kSparesForEachClass))
    return;
  offers_.push_back(std::make_shared<Offer>(std::move(offer)));
  while (std::ssize(threads_) < workers_)
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  has_work_.notify_one();
}

bool Precompiler::serves(const Harness& harness) const {
  const std::scoped_lock lock(mutex_);
  const auto use = uses_.find(&harness);
  return use != uses_.end() && use->second.has_compiled && !use->second.is_useless();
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
  Use& use = uses_[&harness];
  if (use.is_useless()) return;
  use.useless_in_a_row =
      seconds_in_search > kShareCompiledAgain * seconds_ahead ? use.useless_in_a_row + 1 : 0;
  if (use.is_useless())
    std::erase_if(offers_, [&](const std::shared_ptr<Offer>& each) { return each->harness == &harness; });
}

// A worker ends with the thread that started it, and has that thread's priority.
void Precompiler::work(const std::stop_token& stop) {
  setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()), kPrecompilersNiceness);
  std::optional<WorkerProcess> worker;
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const auto next = [this] { return std::ranges::find(offers_, false, &Offer::is_begun); };
    if (!has_work_.wait_for(lock, stop, kLongestIdleness, [&] { return next() != offers_.end(); })) {
      lock.unlock();
      worker.reset();
      continue;
    }
    const std::shared_ptr<Offer> offer = *next();
    offer->is_begun = true;
    lock.unlock();

    const double began = monotonic_seconds();
    bool has_run = false;
    if (!is_too_large_to_precompile(*offer->harness, offer->test_case)) {
      try {
        if (!worker) worker.emplace(WorkerSettings{.deadline = deadline_, .stop = stop}, WorkerKind::python);
        has_run =
            worker->ask(RepeatRequest{offer->test_case, 1, 0, deadline_}, kLongestPrecompilation).has_value();
      } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the search will meet it itself
      }
      if (!has_run) worker.reset();
    }
    lock.lock();
    offer->seconds = has_run ? monotonic_seconds() - began : 0;
    if (has_run) uses_[offer->harness].has_compiled = true;
  }
}

int precompiling_workers(int lanes, Index device_bytes) {
  const Index bytes = device_bytes > 0 ? std::min(device_bytes, host_memory()) : host_memory();
  return static_cast<int>(
      std::min<Index>(lanes / kLanesForEachPrecompiler, bytes / kBytesForEachPrecompiler));
}

}  // namespace ulpfuzz
