// Threads that each own a Checker, and so a stream, library handles and memory.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>

#include "check/checker.hpp"

namespace ulpfuzz {

class LanePool {
 public:
  // It must not throw.
  using Task = std::function<void(Index number, int lane, Checker& checker)>;

  struct Job;
  using Ticket = std::shared_ptr<Job>;

  // An urgent job goes to the front of the queue.
  enum class Priority { in_turn, urgent };

  // Lane 0 is the caller's.
  explicit LanePool(int lanes, int first_lane = 1);

  int lanes() const { return static_cast<int>(threads_.size()); }

  // Queues the task to be run once for each number below `count`.
  Ticket start(Index count, Task task, Priority priority = Priority::in_turn);

  // Waits for the job, and returns the seconds that all lanes together spent on it.
  double finish(const Ticket& job);
  void wait_until_unfinished(Index most_jobs);

  // Starts an urgent job and finishes it. A single number runs on this thread, with every core.
  void run(Index count, const Task& task);

 private:
  void serve(const std::stop_token& stop, int lane);

  Checker own_checker_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::condition_variable job_finished_;
  std::deque<Ticket> waiting_;
  Index unfinished_jobs_ = 0;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace ulpfuzz
