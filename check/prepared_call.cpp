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

double cost_for_deadline(const Harness& harness, const Case& test_case) {
  const double cost = harness.cost(test_case);
  if (harness.target().device == DeviceKind::cpu || !is_giant(harness, test_case)) return cost;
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
void PreparedCall::in_target(Watchdog::Stage stage, Body body) {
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

PreparedCall::PreparedCall(const Harness& harness, const Case& test_case, StreamContext& context)
    : placements_(harness.placements(test_case)),
      cost_(cost_for_deadline(harness, test_case)),
      takes_turns_((harness.target().abi.flags & ULPFUZZ_ONE_AT_A_TIME) != 0),
      queue_(context.queue(harness.target().device)),
      call_(harness.target(), test_case, placements_) {
  if (harness.pipeline() != nullptr)
    throw UnsupportedCase("a pipeline is many calls; minimize cuts it to one");
  in_target(Watchdog::Stage::prepare, [&] { call_.prepare(context); });
}

PreparedCall::~PreparedCall() {
  if (std::uncaught_exceptions() > 0) return;  // after a fault, the lane must stay on record as it was
  const InTarget inside(Watchdog::Stage::run, cost_);
  call_.release();
}

std::vector<Launch> PreparedCall::run(const std::vector<std::byte*>& addresses, std::byte* workspace,
                                      const std::function<void()>& then) {
  queue_.take_launches();
  std::vector<Launch> launches;
  in_target(Watchdog::Stage::run, [&] {
    call_.run(addresses, workspace);
    launches = queue_.take_launches();
    then();
    queue_.synchronize();
  });
  call_.learn_from(launches);
  return launches;
}

}  // namespace ulpfuzz
