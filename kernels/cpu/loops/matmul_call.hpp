#pragma once

#include "ulpfuzz/view.hpp"

namespace ulpfuzz::api {

template <class T>
void loops_matmul(View a, View b, View c, double alpha, double beta) {
  for (std::int64_t batch = 0; batch < c.shape[0]; ++batch) {
    for (std::int64_t i = 0; i < c.shape[1]; ++i) {
      for (std::int64_t j = 0; j < c.shape[2]; ++j) {
        T sum = 0;
        for (std::int64_t k = 0; k < a.shape[2]; ++k) sum += a.at<T>(batch, i, k) * b.at<T>(batch, k, j);
        T& out = c.at<T>(batch, i, j);
        out = static_cast<T>(alpha) * sum + (beta == 0 ? 0 : static_cast<T>(beta) * out);
      }
    }
  }
}

}  // namespace ulpfuzz::api
