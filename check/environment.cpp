#include "check/environment.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "ulpfuzz/tensor_cores.hpp"

namespace ulpfuzz {
namespace {

std::string capability_text(const DeviceInfo& gpu) {
  return fmt::format("{}.{}", gpu.compute_capability / 10, gpu.compute_capability % 10);
}

}  // namespace

std::string_view version() { return ULPFUZZ_VERSION; }

std::string tensor_core_caution(const DeviceInfo& gpu) {
  if (!gpu.usable() || api::has_published_tensor_cores(gpu.compute_capability)) return "";
  return fmt::format(
      "The tensor cores of compute capability {} have not been measured; their budgets are conservative.",
      capability_text(gpu));
}

Json environment_json(const Target& target, const DeviceInfo* chosen_gpu) {
  Json json{{"ulpfuzz", version()}, {"cpu", device(DeviceKind::cpu).info().name}};
  if (target.device == DeviceKind::gpu) {
    const DeviceInfo& gpu = chosen_gpu != nullptr ? *chosen_gpu : device(DeviceKind::gpu).info();
    json.update({{"gpu", gpu.name}, {"compute_capability", capability_text(gpu)}, {"driver", gpu.driver}});
    if (const std::string caution = tensor_core_caution(gpu); !caution.empty()) json["caution"] = caution;
  }
  json["libraries"] = target.module.libraries != nullptr ? target.module.libraries : "";
  json["variables"] = Json::object();
  for (const auto& [name, value] : math_variables()) json["variables"][name] = value;
  return json;
}

void require_device(const Target& target) {
  const DeviceInfo& info = device(target.device).info();
  if (!info.usable())
    throw EnvironmentError(
        fmt::format("{} needs a GPU, and {}; see `ulpfuzz doctor`", target.name, info.problem));
}

}  // namespace ulpfuzz
