// The settings of the workers that one supervisor thread starts: their GPU, log and deadline.
#pragma once

#include <functional>
#include <stop_token>

#include "core/process.hpp"
#include "findings/finding.hpp"
#include "kernels/runtime/device.hpp"

namespace ulpfuzz {

constexpr double kDefaultDeadline = 10;

struct Gpu {
  std::string selector;  // as CUDA_VISIBLE_DEVICES names it; empty to leave that variable as it is
  DeviceInfo info;
};

// The GPUs that CUDA would show. The first must be usable; a short-lived worker describes each of the others.
std::vector<Gpu> visible_gpus();

struct WorkerSettings {
  double deadline = kDefaultDeadline;  // seconds for a small call
  const Gpu* gpu = nullptr;            // null for the first visible one
  std::filesystem::path log;           // for what the workers print; empty for stderr
  std::stop_token stop;                // interrupts any wait for them, as a signal would

  // Called often during a wait, with its cause if that is more than a case's usual work, such as "compiling".
  std::function<void(std::string_view cause)> on_waiting;

  // Environment variables that leave only that GPU visible, and name the builds of users' files.
  Words variables() const;

  // The finding, with a record of the GPU that these workers use.
  Finding with_environment(Finding finding) const;
};

}  // namespace ulpfuzz
