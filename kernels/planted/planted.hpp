// A planted target is a working f32 kernel with one realistic mistake, to prove that ulpfuzz finds it.
#pragma once

#include "ulpfuzz/target.hpp"

namespace ulpfuzz::api {

inline Target planted(ulpfuzz_device device, const std::string& op, const std::string& variant,
                      const std::string& mistake, std::function<void(const Call&, Plan&)> prepare,
                      std::uint32_t layouts = ULPFUZZ_ANY_LAYOUT) {
  return {.name = std::string(device == ULPFUZZ_CUDA ? "planted.cuda." : "planted.cpu.") + op + "." + variant,
          .op = op,
          .summary = "planted bug: " + mistake,
          .device = device,
          .layouts = layouts,
          .prepare = std::move(prepare)};
}

// For a target with the default contract and no workspace.
inline std::function<void(const Call&, Plan&)> just_run(std::function<void(const Call&)> run) {
  return [run = std::move(run)](const Call& /*call*/, Plan& plan) { plan.run = run; };
}

}  // namespace ulpfuzz::api
