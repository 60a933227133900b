#include "worker/workers.hpp"

#include <algorithm>
#include <utility>

#include "core/parallel.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kFewSpares = 2;
constexpr Index kManySpares = 7;
constexpr Index kHostBytesPerSpare = Index{4} << 30;  // PyTorch takes a fraction of that

Index spares_for(WorkerDemand demand) {
  return std::min({demand == WorkerDemand::few ? kFewSpares : kManySpares, Index{core_count() / 2},
                   host_memory() / kHostBytesPerSpare});
}

}  // namespace

std::unique_ptr<WorkerProcess> Workers::fresh(const Case& test_case, WorkerDemand demand) {
  const WorkerKind kind = worker_kind_of(test_case);
  if (kind != WorkerKind::python || !keeps_spares_) return std::make_unique<WorkerProcess>(settings_, kind);
  if (std::exchange(source_, test_case.source) != test_case.source) spares_.clear();
  while (std::ssize(spares_) <= spares_for(demand))
    spares_.emplace_back(std::make_unique<WorkerProcess>(settings_, kind))->send(LoadRequest{test_case});
  std::unique_ptr<WorkerProcess> oldest = std::move(spares_.front());
  spares_.pop_front();
  return oldest;
}

}  // namespace ulpfuzz
