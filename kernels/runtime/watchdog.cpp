#include "kernels/runtime/watchdog.hpp"

namespace ulpfuzz {
namespace {

thread_local Watch* current = nullptr;

}  // namespace

Watch& Watch::on_this_thread() {
  static Watch none;
  return current != nullptr ? *current : none;
}

void Watch::set_on_this_thread(Watch* watch) { current = watch; }

}  // namespace ulpfuzz
