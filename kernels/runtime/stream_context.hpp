// What one thread needs to run targets: its own queue on each device, and each module's handles.
#pragma once

#include <array>
#include <map>

#include "kernels/runtime/target.hpp"

namespace ulpfuzz {

class StreamContext {
 public:
  Queue& queue(DeviceKind kind) {
    std::unique_ptr<Queue>& queue = queues_.at(static_cast<std::size_t>(kind));
    if (!queue) queue = device(kind).make_queue();
    return *queue;
  }

  void* module_state(const ulpfuzz_module& module) {
    if (module.open_lane == nullptr) return nullptr;
    std::shared_ptr<void>& state = module_states_[module.targets];
    if (!state) {
      state = {module.open_lane(), [close = module.close_lane](void* lane) {
                 if (close != nullptr) close(lane);
               }};
    }
    return state.get();
  }

 private:
  std::array<std::unique_ptr<Queue>, 2> queues_;
  std::map<const ulpfuzz_target* const*, std::shared_ptr<void>>
      module_states_;  // after the queues: handles go before streams
};

}  // namespace ulpfuzz
