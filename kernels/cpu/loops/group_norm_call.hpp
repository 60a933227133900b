#pragma once

#include <vector>

#include "kernels/common/group_norm_call.hpp"

namespace ulpfuzz::api {

template <class T>
void loops_group_norm(View x, View weight, View bias, View out, std::int64_t groups, double eps) {
  for (std::int64_t number = 0; number < group_count(x, groups); ++number)
    NormGroup<T, OneThread<T>>(x, groups, number, eps).forward(weight, bias, out);
}

template <class T>
void loops_group_norm_backward(View grad_out, View x, View weight, View grad_x, View grad_weight,
                               View grad_bias, std::int64_t groups, double eps) {
  std::vector<GroupScale<T>> scales(group_count(x, groups));
  for (std::int64_t number = 0; number < group_count(x, groups); ++number) {
    const NormGroup<T, OneThread<T>> group(x, groups, number, eps);
    group.backward(grad_out, weight, grad_x);
    scales[number] = group.scale;
  }
  for (std::int64_t c = 0; c < x.shape[1]; ++c)
    sum_channel<T, OneThread<T>>(grad_out, x, grad_weight, grad_bias, groups, scales.data(), c);
}

}  // namespace ulpfuzz::api
