// The planted kernels for the CPU: those that both devices share, and those that they cannot.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "kernels/items/cpu_items_call.hpp"
#include "kernels/planted/elementwise_call.hpp"
#include "kernels/planted/matmul_call.hpp"
#include "kernels/planted/normalization_call.hpp"
#include "kernels/planted/softmax_call.hpp"

namespace ulpfuzz::api {

// Stands for a scheduler: it differs from call to call, and yet a search with a fixed seed repeats.
inline Index next_turn() {
  thread_local Index turn = 0;
  return turn++;
}

inline void row_limit_matmul(View a, View b, View c, float alpha, float beta, void* stream) {
  // The mistake: the blocks of 32 rows are capped at CUDA's grid limit, and nothing loops over the rest.
  const Index blocks = std::min<Index>((c.shape[1] + 31) / 32, 65535);
  for_each_item(outputs_of(c), stream, [&](Index item) {
    const Output at(a, b, c, item);
    at.store(alpha, at.i / 32 < blocks ? at.sum(0, at.terms) : 0, beta);
  });
}

inline void unordered_matmul(View a, View b, View c, float alpha, float beta, void* stream) {
  const Index last = next_turn() % 3;
  for_each_item(outputs_of(c), stream, [&](Index item) {
    const Output at(a, b, c, item);
    const auto part = [&](Index which) {
      return at.sum(which % 3 * at.terms / 3, (which % 3 + 1) * at.terms / 3);
    };
    // The mistake: three parts are added in the order in which they arrive, as by atomic additions.
    at.store(alpha, part(last + 1) + part(last + 2) + part(last), beta);
  });
}

inline void missing_barrier_sum(View x, View out, void* stream) {
  const bool is_late = next_turn() % 2 == 0 && x.shape[1] > 256;
  const Index half = x.shape[1] / 2;
  float shared = 0;
  for_each_item(x.shape[0], stream, [&](Index i) {
    const auto other_worker = [&] {
      shared = pairwise(x.shape[1] - half, [&](Index j) { return x.at<float>(i, half + j); });
    };
    if (!is_late) other_worker();
    // The mistake: nothing waits for the other worker, which on a long row is sometimes late.
    out.at<float>(i) = pairwise(half, [&](Index j) { return x.at<float>(i, j); }) + shared;
    if (is_late) other_worker();
  });
}

inline void assumes_alignment_relu(View x, View out, void* /*stream*/) {
  using Vector [[gnu::vector_size(16), gnu::may_alias]] = float;
  const Index vectors = elements_of(x) / 4;
  for (Index i = 0; i < vectors; ++i) {
    // The mistake: this load faults unless x is aligned to 16 bytes.
    const Vector four = static_cast<const volatile Vector*>(x.data)[i];
    for (int j = 0; j < 4; ++j) flat(out, 4 * i + j) = rectified(four[j]);
  }
  for (Index i = 4 * vectors; i < elements_of(x); ++i) flat(out, i) = rectified(flat(x, i));
}

inline void illegal_address_relu(View x, View out, void* stream) {
  relu_of_first(elements_of(x), x, out, stream);
  if (!has_lone_tail(x)) return;
  // The mistake: a wild store. Its page is surely forbidden, so the fault does not depend on what lies near.
  void* forbidden = mmap(nullptr, sizeof(float), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *static_cast<volatile float*>(forbidden) = 0;
}

inline void endless_relu(View x, View out, void* stream) {
  relu_of_first(elements_of(x), x, out, stream);
  // The mistake: it waits for a signal that a tile of one element never sends.
  while (has_lone_tail(x)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace ulpfuzz::api
