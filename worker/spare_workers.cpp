#include "worker/spare_workers.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "check/bound_target.hpp"
#include "core/case_json.hpp"
#include "core/parallel.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kFewSpares = 2;
constexpr Index kManySpares = 7;
constexpr Index kHostBytesPerSpare = Index{4} << 30;  // PyTorch takes a fraction of that

thread_local SpareWorkers* spares_of_this_thread = nullptr;

Index spares_for(WorkerDemand demand) {
  return std::min({demand == WorkerDemand::few ? kFewSpares : kManySpares, Index{core_count() / 2},
                   host_memory() / kHostBytesPerSpare});
}

}  // namespace

SpareWorkers::SpareWorkers() : outer_(std::exchange(spares_of_this_thread, this)) {}

SpareWorkers::~SpareWorkers() { spares_of_this_thread = outer_; }

std::unique_ptr<WorkerProcess> SpareWorkers::take(const Case& item, WorkerDemand demand) {
  const TargetSource& source = subject_named(item.target).target().source;
  if (std::exchange(source_, source) != source) spares_.clear();
  while (std::ssize(spares_) <= spares_for(demand)) {
    spares_.push_back(std::make_unique<WorkerProcess>("", Stack::python));
    spares_.back()->send({{"type", "load"}, {"case", to_json(item)}});
  }
  std::unique_ptr<WorkerProcess> oldest = std::move(spares_.front());
  spares_.pop_front();
  return oldest;
}

std::unique_ptr<WorkerProcess> fresh_worker(const Case& item, const std::filesystem::path& log,
                                            WorkerDemand demand) {
  const Stack stack = stack_of(item);
  if (stack == Stack::python && log.empty() && spares_of_this_thread != nullptr)
    return spares_of_this_thread->take(item, demand);
  return std::make_unique<WorkerProcess>(log, stack);
}

}  // namespace ulpfuzz
