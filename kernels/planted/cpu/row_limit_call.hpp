#pragma once

#include <algorithm>

#include "ulpfuzz/view.hpp"

namespace ulpfuzz::api {

// Scales c, then adds the product in blocks of 32 rows.
inline void row_limit_matmul(View a, View b, View c, double alpha, double beta) {
  // The mistake: the blocks are capped at CUDA's grid limit, and nothing loops over the rest.
  const std::int64_t blocks = std::min<std::int64_t>((c.shape[1] + 31) / 32, 65535);
  for (std::int64_t batch = 0; batch < c.shape[0]; ++batch) {
    for (std::int64_t i = 0; i < c.shape[1]; ++i) {
      for (std::int64_t j = 0; j < c.shape[2]; ++j) {
        auto& out = c.at<float>(batch, i, j);
        out = beta == 0 ? 0 : static_cast<float>(beta) * out;
        if (i / 32 >= blocks) continue;
        float sum = 0;
        for (std::int64_t k = 0; k < a.shape[2]; ++k)
          sum += a.at<float>(batch, i, k) * b.at<float>(batch, k, j);
        out += static_cast<float>(alpha) * sum;
      }
    }
  }
}

}  // namespace ulpfuzz::api
