#include "core/parallel.hpp"

#include <malloc.h>
#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <fstream>
#include <string>

namespace ulpfuzz {

int core_count() { return omp_get_num_procs(); }

Index host_memory() {
  Index bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const auto respect = [&](const std::string& limit_file) {
    if (Index limit = 0; std::ifstream(limit_file) >> limit) bytes = std::min(bytes, limit);
  };
  respect("/sys/fs/cgroup/memory/memory.limit_in_bytes");
  respect("/sys/fs/cgroup/memory.max");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::")) continue;
    for (std::string group = line.substr(3); group.find('/') != std::string::npos;
         group.erase(group.rfind('/'))) {
      respect("/sys/fs/cgroup" + group + "/memory.max");
    }
  }
  return bytes;
}

void keep_freed_memory() {
  constexpr int kLargestReusedBlock = 32 << 20;
  mallopt(M_MMAP_THRESHOLD, kLargestReusedBlock);  // NOLINT(concurrency-mt-unsafe): called before any thread
  mallopt(M_TRIM_THRESHOLD, 2 * kLargestReusedBlock);  // NOLINT(concurrency-mt-unsafe)
}

void keep_this_thread_serial() { omp_set_num_threads(1); }

void parallel_for(Index total, Index piece, const std::function<void(Index, Index)>& body) {
  if (total <= piece || omp_get_max_threads() == 1 || omp_in_parallel() != 0) {
    for (Index first = 0; first < total; first += piece) body(first, std::min(piece, total - first));
    return;
  }
  std::exception_ptr failure;
  std::atomic<bool> failed = false;
#pragma omp parallel for schedule(dynamic)
  for (Index first = 0; first < total; first += piece) {
    try {
      if (!failed) body(first, std::min(piece, total - first));
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ulpfuzz
