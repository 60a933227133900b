#pragma once

#include "ulpfuzz/view.hpp"

namespace ulpfuzz::api {

using Index = std::int64_t;

template <class Body>
void for_each_item(Index count, void* /*stream*/, Body body) {
  for (Index item = 0; item < count; ++item) body(item);
}

}  // namespace ulpfuzz::api
