#include "worker/gpu_binding.hpp"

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

// False if there is no such GPU, or it cannot be used.
bool describe_gpu(Gpu& gpu) {
  try {
    const std::optional<DeviceInfo> info = WorkerProcess({.gpu = &gpu, .log = "/dev/null"})
                                               .ask(DeviceRequest{DeviceKind::gpu}, kSecondsToDescribe);
    if (info) gpu.info = *info;
    return info && info->usable();
  } catch (const EnvironmentError&) {
    return false;
  }
}

}  // namespace

Words WorkerSettings::variables() const {
  Words all{builds_variable()};
  if (gpu != nullptr && !gpu->selector.empty()) all.push_back(kVisibleDevices + ("=" + gpu->selector));
  return all;
}

Finding WorkerSettings::with_environment(Finding finding) const {
  const Target& target = harness_for(finding.test_case.target).target();
  finding.environment =
      std::make_shared<const Json>(environment_json(target, gpu != nullptr ? &gpu->info : nullptr));
  return finding;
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
