// A worker's part of a search: libFuzzer on this thread, and its batches on lanes.
#pragma once

#include "worker/connection.hpp"

namespace ulpfuzz {

// It ends the process.
void search(Connection& connection, const Json& job);

}  // namespace ulpfuzz
