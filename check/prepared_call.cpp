#include "check/prepared_call.hpp"

#include <mutex>

#include "check/residency.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {
namespace {

// The modelled cost is mostly the judge's. Past this, little of it adds to the time that a GPU's kernel may
// take.
constexpr double kCostOfLongestKernel = 2e9;
constexpr double kGpuShareOfFurtherCost = 0.005;

double cost_for_deadline(const Subject& subject, const Case& item) {
  const double cost = subject.cost(item);
  if (subject.target().device == DeviceKind::cpu || !is_giant(subject, item)) return cost;
  return std::min(cost, kCostOfLongestKernel + cost * kGpuShareOfFurtherCost);
}

std::mutex one_at_a_time;

// A library's error may only echo a kernel's fault, which this then throws in its place.
template <class Body>
void run_and_reveal_faults(Queue& queue, Body body) {
  try {
    body();
  } catch (const DeviceFault&) {
    throw;
  } catch (...) {
    queue.synchronize();
    throw;
  }
}

}  // namespace

template <class Body>
void PreparedCall::in_target(Watch::Stage stage, Body body) {
  // The wait for a turn does not count towards the deadline.
  const std::unique_lock turn =
      takes_turns_ ? std::unique_lock(one_at_a_time) : std::unique_lock<std::mutex>();
  InTarget inside(stage, cost_);
  try {
    run_and_reveal_faults(queue_, body);
  } catch (const DeviceFault&) {
    inside.stay();
    throw;
  }
}

PreparedCall::PreparedCall(const Subject& subject, const Case& item, Lane& lane)
    : placements_(subject.placements(item)),
      cost_(cost_for_deadline(subject, item)),
      takes_turns_((subject.target().abi.flags & ULPFUZZ_ONE_AT_A_TIME) != 0),
      queue_(lane.queue(subject.target().device)),
      call_(subject.target(), item, placements_) {
  if (subject.pipeline() != nullptr)
    throw UnsupportedCase("a pipeline is many calls; minimize cuts it to one");
  in_target(Watch::Stage::prepare, [&] { call_.prepare(lane); });
}

PreparedCall::~PreparedCall() {
  if (std::uncaught_exceptions() > 0) return;  // after a fault, the lane must stay on record as it was
  const InTarget inside(Watch::Stage::run, cost_);
  call_.release();
}

std::vector<Launch> PreparedCall::run(const std::vector<std::byte*>& addresses, std::byte* workspace,
                                      const std::function<void()>& then) {
  queue_.take_launches();
  std::vector<Launch> launches;
  in_target(Watch::Stage::run, [&] {
    call_.run(addresses, workspace);
    launches = queue_.take_launches();
    then();
    queue_.synchronize();
  });
  call_.learn_from(launches);
  return launches;
}

}  // namespace ulpfuzz
