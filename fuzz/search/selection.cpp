#include "fuzz/search/selection.hpp"

#include <fmt/core.h>

#include "check/environment.hpp"
#include "core/error.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"
#include "fuzz/search/shapes.hpp"
#include "kernels/runtime/catalog.hpp"

namespace ulpfuzz {
namespace {

bool can_run(const Target* target) { return device(target->device).info().usable(); }

void select_by_default(Selection& selection) {
  const DeviceInfo& gpu = device(DeviceKind::gpu).info();
  const DeviceKind kind = gpu.usable() ? DeviceKind::gpu : DeviceKind::cpu;
  if (!gpu.usable())
    selection.notices.push_back(fmt::format("No GPU ({}): fuzzing the CPU targets.", gpu.problem));
  for (const ModuleStatus* module : all_modules()) {
    if (gpu.usable() && !module->problem.empty() && module->family.starts_with("cu")) {
      selection.notices.push_back(
          fmt::format("Leaving out the {} targets: {}.", module->family, module->problem));
    }
    for (const Target& target : module->targets) {
      if (target.device == kind && !target.planted()) selection.targets.push_back(&target);
    }
  }
  if (selection.targets.empty()) throw EnvironmentError("no target could be loaded; see `ulpfuzz doctor`");
}

void select_matching(const std::string& pattern, Selection& selection) {
  const std::vector<const Target*> matches = match_targets(pattern);
  const Index left_out = std::ssize(matches) - std::ranges::count_if(matches, can_run);
  if (left_out == std::ssize(matches)) require_device(*matches.front());
  if (left_out > 0) {
    selection.notices.push_back(fmt::format("No GPU ({}): leaving out {} of {}.",
                                            device(DeviceKind::gpu).info().problem,
                                            counted(left_out, "target"), pattern));
  }
  for (const Target* target : matches) {
    if (can_run(target) && std::ranges::count(selection.targets, target) == 0)
      selection.targets.push_back(target);
  }
}

void require_cases(const Harness& harness) {
  Case test_case = harness.default_case();
  harness.op().complete(test_case);
  harness.op().validate(test_case);
  try {
    harness.validate(test_case);
  } catch (const InputError&) {
    // The usual case is too large, and smaller ones may not be.
    for (auto& dim : test_case.dims) dim.value = 1;
    harness.limits().snap_dims(test_case);
    harness.op().repair(test_case);
    harness.validate(test_case);
  }
  for (int size = 0; size < kSizeClasses; ++size) {
    if (has_cases(harness, static_cast<SizeClass>(size))) return;
  }
  throw InputError("every such case is too large for a search; `check` takes one");
}

}  // namespace

Selection select_targets(const std::vector<std::string>& patterns) {
  Selection selection;
  if (patterns.empty()) select_by_default(selection);
  for (const std::string& pattern : patterns) select_matching(pattern, selection);
  selection.uses_gpu = std::ranges::count(selection.targets, DeviceKind::gpu, &Target::device) > 0;
  if (!selection.uses_gpu) return selection;
  const DeviceInfo& gpu = device(DeviceKind::gpu).info();
  if (const std::string caution = tensor_core_caution(gpu); !caution.empty())
    selection.notices.push_back(caution);
  return selection;
}

void keep_to_focus(const Focus& focus, Selection& selection) {
  if (focus.empty()) return;
  std::vector<std::string> dims;
  std::vector<std::string> misfits;
  std::erase_if(selection.targets, [&](const Target* target) {
    const Harness& harness = harness_for(target->name);
    for (const DimSpec& dim : harness.op().schema().dims) {
      if (std::ranges::count(dims, dim.name) == 0) dims.push_back(dim.name);
    }
    try {
      require_cases(focus.narrow(harness));
      return false;
    } catch (const InputError& error) {
      misfits.push_back(fmt::format("{}: {}", target->name, error.what()));
      return true;
    }
  });
  for (const DimLimit& limit : focus.dims) within("--dims", [&] { find_name("dim", limit.dim, dims); });
  if (selection.targets.empty()) throw InputError("--dims and --dtype leave no case of " + misfits.front());
  if (!misfits.empty()) {
    selection.notices.push_back(
        fmt::format("Leaving out {}; for one, {}.", counted(std::ssize(misfits), "target"), misfits.front()));
  }
}

}  // namespace ulpfuzz
