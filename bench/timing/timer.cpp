#include "bench/timing/timer.hpp"

#include <chrono>
#include <cstring>
#include <map>

#include "bench/timing/inspection.hpp"
#include "bench/timing/timed_call.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz::bench {
namespace {

constexpr double kWarmUpSeconds = 0.005;
constexpr double kSlowCallSeconds = 0.05;

// Far larger than a cache, and long enough that the start of a copy does not count.
constexpr Index kCopyBytesOnCpu = Index{64} << 20;
constexpr Index kCopyBytesOnGpu = Index{512} << 20;
constexpr int kCopies = 9;

std::string arithmetic_of(const Contract& contract, const Case& test_case) {
  const DType stored = test_case.operands.front().dtype;
  return std::string(
      name_of(contract.input_format.value_or(contract.uses_tensor_cores() ? stored : contract.compute)));
}

class LocalTimer final : public Timer {
 public:
  Row inspect(const Case& test_case) override {
    return inspect_case(checker_, harness_for(test_case.target), test_case);
  }

  Burst time(Index number, const Case& test_case, Index calls, bool cold) override {
    const Harness& harness = harness_for(test_case.target);
    const bool is_new = !prepared_.contains(number);
    if (const auto reason = is_new ? harness.refusal(test_case) : std::nullopt)
      throw UnsupportedCase(*reason);
    CallClock& clock = clock_of(harness.target().device);
    TimedCall& call = prepared(number, harness, test_case);
    if (is_new || calls == 0) {
      // A quick call is repeated, because its first time is not typical. A slow one would take too long.
      Burst warm_up = burst(call, clock, cold, 1, 0);
      if (warm_up.wall_seconds < kSlowCallSeconds) warm_up = burst(call, clock, cold, 1, kWarmUpSeconds);
      if (calls == 0) return warm_up;
    }
    if (!cold) call.time(clock, false);  // warm the cache again after other cases
    return burst(call, clock, cold, calls, 0);
  }

  void forget() override { prepared_.clear(); }

  // On the CPU it is one thread's copy, as the targets there use one.
  DeviceSurvey survey(DeviceKind kind) override {
    const bool on_cpu = kind == DeviceKind::cpu;
    const Index bytes = std::min(on_cpu ? kCopyBytesOnCpu : kCopyBytesOnGpu, device(kind).info().memory / 16);
    Queue& queue = context_.queue(kind);
    CallClock& clock = clock_of(kind);
    const Memory from = queue.allocate(bytes);
    const Memory to = queue.allocate(bytes);
    queue.fill(from.get(), std::byte{1}, bytes);
    const auto copy = [&] {
      if (!on_cpu) return queue.copy(to.get(), from.get(), bytes);
      std::memcpy(to.get(), from.get(), static_cast<std::size_t>(bytes));
    };
    double fastest = std::numeric_limits<double>::infinity();
    for (int done = 0; done < kCopies; ++done) fastest = std::min(fastest, clock.time(true, copy));
    return {2 * static_cast<double>(bytes) / fastest, clock.stopwatch().cache_bytes(),
            clock.stopwatch().throttle_problem()};
  }

 private:
  // A workspace's size is known only now, and may be far larger than the operands. If memory runs out, the
  // other prepared cases are dropped; they are prepared again when they are next timed.
  TimedCall& prepared(Index number, const Harness& harness, const Case& test_case) {
    try {
      return prepared_.try_emplace(number, harness, test_case, context_).first->second;
    } catch (const MemoryExhausted&) {
      if (prepared_.empty()) throw;
    }
    prepared_.clear();
    return prepared_.try_emplace(number, harness, test_case, context_).first->second;
  }

  CallClock& clock_of(DeviceKind kind) {
    std::optional<CallClock>& clock = clocks_.at(static_cast<std::size_t>(kind));
    if (!clock) clock.emplace(kind, context_.queue(kind));
    return *clock;
  }

  // At least this many calls, for at least this long.
  static Burst burst(TimedCall& call, CallClock& clock, bool cold, Index calls, double seconds) {
    clock.stopwatch().take_throttled();
    const auto start = std::chrono::steady_clock::now();
    std::vector<double> times;
    double elapsed = 0;
    while (std::ssize(times) < calls || elapsed < seconds) {
      times.push_back(call.time(clock, cold));
      elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    return {median_of(times), elapsed / static_cast<double>(times.size()), clock.stopwatch().take_throttled(),
            arithmetic_of(call.contract(), call.test_case())};
  }

  StreamContext context_;
  Checker checker_;
  std::array<std::optional<CallClock>, 2> clocks_;  // by device
  std::map<Index, TimedCall> prepared_;
};

}  // namespace

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::unique_ptr<Timer> make_local_timer() { return std::make_unique<LocalTimer>(); }

}  // namespace ulpfuzz::bench
