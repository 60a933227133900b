#include "fuzz/campaign/lane_pool.hpp"

#include "core/parallel.hpp"

namespace ulpfuzz {

LanePool::LanePool(int lanes) : barrier_(lanes + 1) {
  for (int lane = 0; lane < lanes; ++lane) threads_.emplace_back([this, lane] { serve(lane); });
}

LanePool::~LanePool() {
  task_ = nullptr;
  barrier_.arrive_and_wait();
}

void LanePool::run(Index count, const Task& task) {
  if (count == 1) return task(0, 0, own_checker_);
  task_ = &task;
  count_ = count;
  next_ = 0;
  barrier_.arrive_and_wait();
  barrier_.arrive_and_wait();
}

void LanePool::serve(int lane) {
  keep_this_thread_serial();
  Checker checker;
  while (true) {
    barrier_.arrive_and_wait();
    if (task_ == nullptr) return;
    for (Index number = next_++; number < count_; number = next_++) (*task_)(number, lane, checker);
    barrier_.arrive_and_wait();
  }
}

}  // namespace ulpfuzz
