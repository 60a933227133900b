#include "kernels/runtime/default_stream.hpp"

#include <atomic>

namespace ulpfuzz {
namespace {

std::atomic<bool> on_default_stream = false;

}  // namespace

void put_queues_on_default_stream() { on_default_stream = true; }
bool queues_use_default_stream() { return on_default_stream; }

}  // namespace ulpfuzz
