// Python's functions run on CUDA's default stream. A process that times them puts its queues there too, so
// that no wait between two streams is timed.
#pragma once

namespace ulpfuzz {

// For the queues that this process makes from now on.
void put_queues_on_default_stream();
bool queues_use_default_stream();

}  // namespace ulpfuzz
