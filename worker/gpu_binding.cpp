#include "worker/gpu_binding.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "check/compile/native_sources.hpp"
#include "check/environment.hpp"
#include "core/names.hpp"
#include "worker/worker_process.hpp"

namespace ulpfuzz {
namespace {

constexpr const char* kVisibleDevices = "CUDA_VISIBLE_DEVICES";
constexpr int kMostGpus = 64;
constexpr double kSecondsToDescribe = 120;

thread_local Seat current_seat;

// False if there is no such GPU, or it cannot be used.
bool describe_gpu(Gpu& gpu) {
  const Seat before = std::exchange(current_seat, {&gpu, "/dev/null"});
  const std::shared_ptr<void> restore(nullptr, [&](void* /*nothing*/) { current_seat = before; });
  try {
    WorkerProcess worker({});
    worker.send({{"type", "describe"}});
    const double until = monotonic_seconds() + kSecondsToDescribe;
    Json reply;
    while (!worker.receive(reply)) {
      if (worker.death() || monotonic_seconds() > until) return false;
    }
    gpu.info.problem = reply.at("problem");
    gpu.info.name = reply.at("name");
    gpu.info.compute_capability = reply.at("compute_capability");
    return gpu.info.usable();
  } catch (const WorkerError&) {
    return false;
  }
}

}  // namespace

void take_seat(Seat slot) {
  set_gpu_of_this_thread(slot.gpu != nullptr ? &slot.gpu->info : nullptr);
  current_seat = std::move(slot);
}

const Seat& seat_of_this_thread() { return current_seat; }

ChildEnvironment::ChildEnvironment() : builds_(builds_variable()), pointers_{builds_.data()} {
  const std::string prefix = std::string(kVisibleDevices) + "=";
  if (current_seat.gpu != nullptr && !current_seat.gpu->selector.empty()) {
    visible_ = prefix + current_seat.gpu->selector;
    pointers_.push_back(visible_.data());
  }
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (visible_.empty() || !std::string_view(*variable).starts_with(prefix)) pointers_.push_back(*variable);
  }
  pointers_.push_back(nullptr);
}

std::vector<Gpu> visible_gpus() {
  std::vector<std::string> selectors;
  if (const char* listed = std::getenv(kVisibleDevices)) {  // NOLINT(concurrency-mt-unsafe): nothing sets one
    selectors = split(listed, ',');
  } else {
    for (int number = 0; number < kMostGpus; ++number) selectors.push_back(std::to_string(number));
  }
  const DeviceInfo& first = device(DeviceKind::gpu).info();
  std::vector<Gpu> gpus{{"", first}};
  // Like CUDA, stop at the first that is not valid.
  for (std::size_t i = 1; i < selectors.size(); ++i) {
    Gpu gpu{selectors[i], first};
    const bool is_repeated =
        std::ranges::find(selectors, gpu.selector) != selectors.begin() + std::ssize(gpus);
    if (is_repeated || !describe_gpu(gpu)) break;
    gpus.front().selector = selectors.front();
    gpus.push_back(std::move(gpu));
  }
  return gpus;
}

}  // namespace ulpfuzz
