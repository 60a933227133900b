#pragma once

#include <functional>

#include "core/portable.hpp"

namespace ulpfuzz {

int core_count();

// Bytes of memory that this process may use: the machine's, or its control group's if that is less.
Index host_memory();

// Keeps freed memory in the process. The judge allocates for every tile, and faulting in fresh pages would
// cost more than the judging.
void keep_freed_memory();

// Makes `parallel_for` serial on the calling thread, for threads that already run side by side.
void keep_this_thread_serial();

// Calls body(first, count) on pieces of [0, total). The pieces do not depend on the number of threads.
// An exception from `body` is thrown again here.
void parallel_for(Index total, Index piece, const std::function<void(Index, Index)>& body);

}  // namespace ulpfuzz
