// A worker's part of a search: libFuzzer on this thread, and its batches on lanes.
#pragma once

#include "worker/server.hpp"

namespace ulpfuzz {

void add_search_handler(RequestHandlers& handlers);

}  // namespace ulpfuzz
