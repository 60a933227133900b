#pragma once

#include "kernels/items/items.hpp"
#include "kernels/planted/formats_call.hpp"

namespace ulpfuzz::api {

inline Index outputs_of(const View& c) { return c.shape[0] * c.shape[1] * c.shape[2]; }

// One element of c.
struct Output {
  ULPFUZZ_HOST_DEVICE Output(const View& left, const View& right, const View& c, Index item)
      : a(left),
        b(right),
        terms(a.shape[2]),
        batch(item / c.shape[2] / c.shape[1]),
        i(item / c.shape[2] % c.shape[1]),
        j(item % c.shape[2]),
        out(c.at<float>(batch, i, j)) {}

  ULPFUZZ_HOST_DEVICE float term(Index k) const {
    return a.at<float>(batch, i, k) * b.at<float>(batch, k, j);
  }

  ULPFUZZ_HOST_DEVICE float sum(Index first, Index last) const {
    float total = 0;
    for (Index k = first; k < last; ++k) total += term(k);
    return total;
  }

  ULPFUZZ_HOST_DEVICE void store(float alpha, float total, float beta) const {
    out = alpha * total + (beta == 0 ? 0 : beta * out);
  }

  const View &a, &b;
  Index terms, batch, i, j;
  float& out;
};

inline void fragile_rows_matmul(View a, View b, View c, float alpha, float beta, void* stream) {
  const Index m = c.shape[1];
  // The mistake: the path for very many rows counts its tiles of 64 as (m + 62) / 64, one short of rounding
  // up.
  const Index covered = m > 1 << 21 ? (m + 62) / 64 * 64 : m;
  for_each_item(outputs_of(c), stream, [=] ULPFUZZ_HOST_DEVICE(Index item) {
    const Output at(a, b, c, item);
    at.store(alpha, at.i < covered ? at.sum(0, at.terms) : 0, beta);
  });
}

inline void reads_c_matmul(View a, View b, View c, float alpha, float beta, void* stream) {
  for_each_item(outputs_of(c), stream, [=] ULPFUZZ_HOST_DEVICE(Index item) {
    const Output at(a, b, c, item);
    // The mistake: when beta is 0, c may hold anything, and 0 * NaN is NaN.
    at.out = alpha * at.sum(0, at.terms) + beta * at.out;
  });
}

inline void drops_tail_matmul(View a, View b, View c, float alpha, float beta, void* stream) {
  for_each_item(outputs_of(c), stream, [=] ULPFUZZ_HOST_DEVICE(Index item) {
    const Output at(a, b, c, item);
    const Index half = at.terms / 2;
    // The mistake: a long sum is split into two equal halves, which leave out an odd last term.
    at.store(alpha, at.terms < 4096 ? at.sum(0, at.terms) : at.sum(0, half) + at.sum(half, 2 * half), beta);
  });
}

inline void dirty_workspace_matmul(View a, View b, View c, float alpha, float beta, void* workspace,
                                   void* stream) {
  auto* partials = static_cast<float*>(workspace);
  for_each_item(outputs_of(c), stream, [=] ULPFUZZ_HOST_DEVICE(Index item) {
    const Output at(a, b, c, item);
    // The mistake: it leaves the workspace clean for the next call, and relies on finding it so.
    at.store(alpha, partials[item] + at.sum(0, at.terms), beta);
    partials[item] = 0;
  });
}

inline void truncates_matmul(View a, View b, View c, float alpha, float beta, void* stream) {
  for_each_item(outputs_of(c), stream, [=] ULPFUZZ_HOST_DEVICE(Index item) {
    const Output at(a, b, c, item);
    float total = 0;
    for (Index k = 0; k < at.terms; ++k) {
      const double exact = static_cast<double>(total) + at.term(k);
      total = static_cast<float>(exact);
      // The mistake: each addition rounds toward zero.
      if (std::isfinite(total) && std::fabs(total) > std::fabs(exact)) total = from_bits(bits_of(total) - 1);
    }
    at.store(alpha, total, beta);
  });
}

inline void split_by_rows_matmul(View a, View b, View c, float alpha, float beta, void* stream) {
  for_each_item(outputs_of(c), stream, [=] ULPFUZZ_HOST_DEVICE(Index item) {
    const Output at(a, b, c, item);
    // The mistake: with few rows it splits the sum, so a row's bits depend on how many others there are.
    const Index split = c.shape[1] < 8 ? at.terms / 2 : 0;
    at.store(alpha, at.sum(0, split) + at.sum(split, at.terms), beta);
  });
}

inline void ignores_transpose_matmul(View a, View b, View c, float alpha, float beta, void* stream) {
  // The mistake: b is taken to be row-major, whatever its strides say.
  b.strides[1] = b.shape[2];
  b.strides[2] = 1;
  for_each_item(outputs_of(c), stream, [=] ULPFUZZ_HOST_DEVICE(Index item) {
    const Output at(a, b, c, item);
    at.store(alpha, at.sum(0, at.terms), beta);
  });
}

inline void tf32_matmul(View a, View b, View c, float alpha, float beta, void* stream) {
  for_each_item(outputs_of(c), stream, [=] ULPFUZZ_HOST_DEVICE(Index item) {
    const Output at(a, b, c, item);
    // The mistake: the inputs keep 10 bits of fraction, as on tensor cores, and the contract does not say so.
    const auto tf32 = [](float value) { return from_bits(bits_of(value) >> 13 << 13); };
    float total = 0;
    for (Index k = 0; k < at.terms; ++k)
      total += tf32(a.at<float>(at.batch, at.i, k)) * tf32(b.at<float>(at.batch, k, at.j));
    at.store(alpha, total, beta);
  });
}

}  // namespace ulpfuzz::api
