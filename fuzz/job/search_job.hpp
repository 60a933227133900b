// A worker's part of a search: libFuzzer on this thread, and its batches on lanes.
#pragma once

#include "worker/connection.hpp"

namespace ulpfuzz {

// It ends the process.
void search(Link& link, const Json& job);

}  // namespace ulpfuzz
