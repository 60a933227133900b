// Puts the pipelines into the catalog: every network on each device, and its planted twins.
#include <fmt/core.h>

#include <list>

#include "fuzz/pipeline/pipeline.hpp"
#include "kernels/runtime/catalog.hpp"

namespace ulpfuzz {
namespace {

// In the order in which a stage's default target is looked for: as in a framework, vendors come first.
constexpr std::array<std::string_view, 3> kCpuFamilies{"cpu", "libm", "openblas"};
constexpr std::array<std::string_view, 4> kGpuFamilies{"cudnn", "cublas", "cublaslt", "cuda"};

std::list<Network>& networks() {
  static std::list<Network> list;
  return list;
}

// Any other family may link GPU libraries, so it is offered only to the GPU's pipelines.
std::vector<std::string> families_for(DeviceKind device) {
  if (device == DeviceKind::cpu) return {kCpuFamilies.begin(), kCpuFamilies.end()};
  std::vector<std::string> families(kGpuFamilies.begin(), kGpuFamilies.end());
  for (const std::string& family : module_families()) {
    if (!family.starts_with("planted.") && std::ranges::count(kCpuFamilies, family) == 0 &&
        std::ranges::count(families, family) == 0)
      families.push_back(family);
  }
  return families;
}

std::vector<const Harness*> sound_candidates(const std::string& op, DeviceKind device) {
  std::vector<const Harness*> candidates;
  for (const std::string& family : families_for(device)) {
    const std::ptrdiff_t first = std::ssize(candidates);
    for (const Target& target : targets_in(family)) {
      if (target.op == op && target.device == device) candidates.push_back(&harness_for(target.name));
    }
    // Within a family, the most general comes first.
    std::ranges::stable_sort(candidates.begin() + first, candidates.end(), std::greater<>{},
                             [](const Harness* harness) { return harness->signatures().size(); });
  }
  if (candidates.empty())
    throw EnvironmentError(fmt::format("no {} target computes {}", name_of(device), op));
  return candidates;
}

const Harness* planted_candidate(const PlantedTwin& twin, DeviceKind device) {
  const std::string family = fmt::format("planted.{}", name_of(device));
  const std::string name = fmt::format("{}.{}.{}", family, twin.op, twin.variant);
  if (std::ranges::count(targets_in(family), name, &Target::name) == 0)
    throw EnvironmentError("it needs " + name);
  return &harness_for(name);
}

// `twin` is null for the sound pipeline.
void add_pipeline(const Network& network, const PlantedTwin* twin, DeviceKind device, ModuleStatus& module) {
  // Targets point into these. The catalog makes one family at a time.
  static std::list<Pipeline> pipelines;
  static std::list<std::string> libraries;
  Target target{.name = module.family + "." + network.name + (twin != nullptr ? "." + twin->variant : ""),
                .summary = twin != nullptr
                               ? fmt::format("planted bug: {} with a faulty {}", network.name, twin->op)
                               : network.summary,
                .device = device};
  const auto candidates = [&](const std::string& op) {
    if (twin != nullptr && twin->op == op) return std::vector{planted_candidate(*twin, device)};
    return sound_candidates(op, device);
  };
  try {
    const Pipeline& pipeline = pipelines.emplace_back(network, candidates, twin != nullptr);
    target.op = pipeline.schema().name;
    target.dtypes = pipeline.dtypes();
    if (target.dtypes.empty()) throw EnvironmentError("its stages have no dtype in common");
    target.options = pipeline.options();
    target.abi.self = static_cast<const CompositeOp*>(&pipeline);
    target.module.libraries = libraries.emplace_back(pipeline.libraries()).c_str();
    module.targets.push_back(std::move(target));
  } catch (const EnvironmentError& error) {
    module.left_out.push_back({target.name, error.what()});
  }
}

FamilyRegistration sound_family(DeviceKind device) {
  return {fmt::format("pipeline.{}", name_of(device)), [device](ModuleStatus& module) {
            for (const Network& network : networks()) add_pipeline(network, nullptr, device, module);
          }};
}

FamilyRegistration planted_family(DeviceKind device) {
  return {fmt::format("planted.{}.pipeline", name_of(device)), [device](ModuleStatus& module) {
            for (const Network& network : networks()) {
              for (const PlantedTwin& twin : network.twins) add_pipeline(network, &twin, device, module);
            }
          }};
}

const FamilyRegistration kFamilies[] = {sound_family(DeviceKind::cpu), sound_family(DeviceKind::gpu),
                                        planted_family(DeviceKind::cpu), planted_family(DeviceKind::gpu)};

}  // namespace

NetworkRegistration::NetworkRegistration(Network network) { networks().push_back(std::move(network)); }

}  // namespace ulpfuzz
