// Threads that each own a Checker, and so a stream, library handles and memory.
#pragma once

#include <atomic>
#include <barrier>
#include <functional>
#include <thread>

#include "fuzz/check/checker.hpp"

namespace ulpfuzz {

class LanePool {
 public:
  // It must not throw.
  using Task = std::function<void(Index number, int lane, Checker& checker)>;

  explicit LanePool(int lanes);
  LanePool(const LanePool&) = delete;
  LanePool& operator=(const LanePool&) = delete;
  ~LanePool();

  // Returns when every number below `count` is done. A single one runs on this thread, with every core.
  void run(Index count, const Task& task);

 private:
  void serve(int lane);

  Checker own_checker_;
  const Task* task_ = nullptr;  // null tells the threads to end
  Index count_ = 0;
  std::atomic<Index> next_ = 0;
  std::barrier<> barrier_;
  std::vector<std::jthread> threads_;
};

}  // namespace ulpfuzz
