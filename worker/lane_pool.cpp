#include "worker/lane_pool.hpp"

#include <mutex>

#include "core/clock.hpp"
#include "core/parallel.hpp"

namespace ulpfuzz {

struct LanePool::Job {
  Task task;
  Index count;
  Index begun = 0;
  Index done = 0;
  double seconds = 0;
};

LanePool::LanePool(int lanes, int first_lane) {
  for (int lane = first_lane; lane < first_lane + lanes; ++lane)
    threads_.emplace_back([this, lane](const std::stop_token& stop) { serve(stop, lane); });
}

LanePool::Ticket LanePool::start(Index count, Task task, Priority priority) {
  Ticket job = std::make_shared<Job>(Job{std::move(task), count});
  if (count == 0) return job;
  const std::scoped_lock lock(mutex_);
  waiting_.insert(priority == Priority::urgent ? waiting_.begin() : waiting_.end(), job);
  ++unfinished_jobs_;
  count == 1 ? has_work_.notify_one() : has_work_.notify_all();
  return job;
}

double LanePool::finish(const Ticket& job) {
  std::unique_lock lock(mutex_);
  job_finished_.wait(lock, [&] { return job->done == job->count; });
  return job->seconds;
}

void LanePool::wait_until_unfinished(Index most_jobs) {
  std::unique_lock lock(mutex_);
  job_finished_.wait(lock, [&] { return unfinished_jobs_ <= most_jobs; });
}

void LanePool::run(Index count, const Task& task) {
  if (count == 1) return task(0, 0, own_checker_);
  finish(start(count, task, Priority::urgent));
}

void LanePool::serve(const std::stop_token& stop, int lane) {
  keep_this_thread_serial();
  Checker checker;
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [this] { return !waiting_.empty(); })) {
    const Ticket job = waiting_.front();
    const Index number = job->begun++;
    if (job->begun == job->count) waiting_.pop_front();
    lock.unlock();
    const double started = monotonic_seconds();
    job->task(number, lane, checker);
    const double seconds = monotonic_seconds() - started;
    lock.lock();
    job->seconds += seconds;
    if (++job->done < job->count) continue;
    --unfinished_jobs_;
    job_finished_.notify_all();
  }
}

}  // namespace ulpfuzz
