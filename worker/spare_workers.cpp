#include "worker/spare_workers.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "check/harness.hpp"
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

std::unique_ptr<WorkerProcess> SpareWorkers::take(const Case& test_case, WorkerDemand demand) {
  const TargetSource& source = harness_for(test_case.target).target().source;
  if (std::exchange(source_, source) != source) spares_.clear();
  while (std::ssize(spares_) <= spares_for(demand)) {
    spares_.push_back(std::make_unique<WorkerProcess>("", WorkerKind::python));
    spares_.back()->send({{"type", "load"}, {"case", to_json(test_case)}});
  }
  std::unique_ptr<WorkerProcess> oldest = std::move(spares_.front());
  spares_.pop_front();
  return oldest;
}

std::unique_ptr<WorkerProcess> fresh_worker(const Case& test_case, const std::filesystem::path& log,
                                            WorkerDemand demand) {
  const WorkerKind worker_kind = worker_kind_of(test_case);
  if (worker_kind == WorkerKind::python && log.empty() && spares_of_this_thread != nullptr)
    return spares_of_this_thread->take(test_case, demand);
  return std::make_unique<WorkerProcess>(log, worker_kind);
}

}  // namespace ulpfuzz
