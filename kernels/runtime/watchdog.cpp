#include "kernels/runtime/watchdog.hpp"

namespace ulpfuzz {
namespace {

thread_local Watchdog* current = nullptr;

}  // namespace

Watchdog& Watchdog::on_this_thread() {
  static Watchdog none;
  return current != nullptr ? *current : none;
}

void Watchdog::set_on_this_thread(Watchdog* watchdog) { current = watchdog; }

}  // namespace ulpfuzz
