#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "check/environment.hpp"
#include "check/harness.hpp"
#include "cli/commands.hpp"
#include "core/arrays/hdf5_module.hpp"
#include "core/parallel.hpp"
#include "core/quantity.hpp"
#include "kernels/runtime/catalog.hpp"
#include "worker/isolated_checker.hpp"
#include "worker/trace_notice.hpp"

namespace ulpfuzz::cli {
namespace {

struct Component {
  std::string name;
  bool present;
  std::string detail;
  std::string remedy;
};

constexpr const char* kGetToolkit =
    "install the CUDA Toolkit, 12 or later (https://developer.nvidia.com/cuda-downloads), and rebuild";

std::string remedy_for_module(const ModuleStatus& module) {
  if (module.problem.find("cannot open shared object") != std::string::npos) {
    return "install that library, or add its folder to LD_LIBRARY_PATH";
  }
  if (module.family == "cudnn")
    return "install cuDNN 9 with its headers (https://developer.nvidia.com/cudnn), and rebuild";
  if (module.family == "openblas") return "install libopenblas-dev, and rebuild";
  return module.family.find("cu") != std::string::npos ? kGetToolkit : "rebuild";
}

// Runs a case in a worker, because a driver can list a GPU on which no context can be created.
Component try_case(DeviceKind kind, const std::string& target) {
  Component component{fmt::format("{} worker", name_of(kind)), false, "",
                      "mend what is missing above, or rebuild on this machine"};
  try {
    Workers workers;
    const Outcome outcome = IsolatedChecker(workers).check(harness_for(target).default_case());
    component.present = outcome.status == Status::judged && !outcome.has_defect();
    component.detail =
        component.present
            ? "a case of " + target + " ran and passed"
            : target + ": " +
                  (outcome.violations.empty() ? outcome.reason : outcome.violations.front().summary);
  } catch (const std::runtime_error& error) {
    component.detail = error.what();
  }
  return component;
}

Component tracing_component(const DeviceInfo& gpu) {
  if (!gpu.trace_problem.empty()) {
    return {
        "cupti", false, gpu.trace_problem,
        "add the toolkit's extras/CUPTI/lib64 to LD_LIBRARY_PATH; without it, searches are less well guided"};
  }
  const std::string notice = trace_notice();
  return {"cupti", notice.empty(), notice.empty() ? "launched kernels can be named" : notice,
          "run ulpfuzz outside Nsight and other profilers"};
}

Component try_hdf5() {
  try {
    return {"hdf5", true, fmt::format("libhdf5 {}; --input reads HDF5 files", hdf5_module().version)};
  } catch (const EnvironmentError& error) {
    return {"hdf5", false, error.what(),
            "install libhdf5-dev, and rebuild; .npy and safetensors files need nothing"};
  }
}

Component try_pytorch() {
  try {
    const std::vector<const Target*> targets = match_targets("torch.*");
    return {"torch", true,
            fmt::format("{}; {}", counted(std::ssize(targets), "target"), targets.front()->module.libraries)};
  } catch (const EnvironmentError& error) {
    const std::string why = error.what();
    return {"torch", false, why.substr(0, why.rfind("; see `ulpfuzz doctor`")),
            "pip install numpy torch; your own .py targets need only NumPy"};
  }
}

std::vector<Component> examine() {
  const DeviceInfo& cpu = device(DeviceKind::cpu).info();
  const DeviceInfo& gpu = device(DeviceKind::gpu).info();
  const bool built_for_gpu = gpu.problem.find("made without") == std::string::npos;
  const std::string caution = tensor_core_caution(gpu);
  std::vector<Component> components;
  components.push_back(
      {"cpu", true,
       fmt::format("{}, {}; a case may use {} of memory", cpu.name, counted(core_count(), "core"),
                   describe_bytes(static_cast<double>(case_memory_limit())))});
  components.push_back(
      {"gpu", gpu.usable(),
       gpu.usable()
           ? fmt::format("{}, {}, driver {}{}", gpu.name, describe_bytes(static_cast<double>(gpu.memory)),
                         gpu.driver, caution.empty() ? "" : ". " + caution)
           : gpu.problem,
       built_for_gpu ? "use a machine with an NVIDIA GPU and a driver as new as the toolkit; until then, "
                       "`ulpfuzz fuzz` runs the CPU targets"
                     : kGetToolkit});
  // Only a worker that has run a kernel knows whether CUPTI takes its subscription.
  const std::optional<Component> gpu_worker =
      gpu.usable() ? std::optional(try_case(DeviceKind::gpu, "cuda.matmul.naive")) : std::nullopt;
  if (built_for_gpu) components.push_back(tracing_component(gpu));
  for (const ModuleStatus* module : all_modules()) {
    std::string detail =
        module->problem.empty() ? counted(std::ssize(module->targets), "target") : module->problem;
    const char* libraries = module->targets.empty() ? nullptr : module->targets.front().module.libraries;
    if (libraries != nullptr && *libraries != '\0') detail += std::string("; ") + libraries;
    components.push_back({module->family, module->problem.empty(), detail, remedy_for_module(*module)});
  }
  components.push_back(try_pytorch());
  components.push_back(try_hdf5());
  components.push_back(try_case(DeviceKind::cpu, "cpu.matmul"));
  if (gpu_worker) components.push_back(*gpu_worker);
  return components;
}

struct DoctorFlags {
  static Flags declare(CommonFlags& /*common*/) { return {}; }
};

int run_doctor(const CommonFlags& common, const DoctorFlags& /*flags*/) {
  const std::vector<Component> components = examine();
  Json json{{"version", version()}, {"items", Json::array()}, {"variables", Json::object()}};
  std::string text = fmt::format("ulpfuzz {}\n", version());
  for (const Component& component : components) {
    json["items"].push_back({{"name", component.name},
                             {"present", component.present},
                             {"detail", component.detail},
                             {"remedy", component.present ? Json() : Json(component.remedy)}});
    text += fmt::format("{:<8} {:<13} {}\n", component.present ? "ok" : "missing", component.name,
                        component.detail);
    if (!component.present) text += fmt::format("{:<22} to get it: {}\n", "", component.remedy);
  }
  for (const auto& [name, value] : math_variables()) {
    json["variables"][name] = value;
    text +=
        fmt::format("{:<8} {}={} can change results; findings record it\n", "note", name, shell_word(value));
  }
  fmt::print("{}", common.json ? readable_text(json) : text);
  // A missing GPU or library is not an error. Only a worker that cannot run a case is.
  const auto is_broken = [](const Component& component) {
    return !component.present && component.name.ends_with("worker");
  };
  return std::ranges::any_of(components, is_broken) ? kExitEnvironment : kExitClean;
}

const CommandRegistration kDoctorCommand({20, "doctor",
                                          "Show what is present, what is missing, and how to get it"},
                                         run_doctor);

}  // namespace
}  // namespace ulpfuzz::cli
