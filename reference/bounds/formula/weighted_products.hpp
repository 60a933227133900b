// Matrix products inside a formula's screen, whose elements are Bounded sums.
#pragma once

#include "reference/bounds/formula/math.hpp"
#include "reference/op/screen_program.hpp"

namespace ulpfuzz {

// A batch of matrices in one of the screen's tables.
template <class Entry>
struct TableMatrices {
  ULPFUZZ_PORTABLE TableMatrices(const Entry* first, Index count, Index height, Index width)
      : entries(first), batches(count), rows(height), columns(width), row_stride(width) {}

  ULPFUZZ_PORTABLE const Entry* at(Index batch, Index row, Index column) const {
    return entries + batch * rows * columns + row * row_stride + column * column_stride;
  }

  ULPFUZZ_PORTABLE TableMatrices transposed() const {
    TableMatrices other(entries, batches, columns, rows);
    other.row_stride = column_stride;
    other.column_stride = row_stride;
    return other;
  }

  const Entry* entries;
  Index batches;
  Index rows;
  Index columns;
  Index row_stride;
  Index column_stride = 1;
};

// A table of entry(batch, row, column).
template <class Make>
ULPFUZZ_PORTABLE auto add_matrices(ScreenTables& tables, Index batches, Index rows, Index columns,
                                   Make entry) {
  const auto* entries = tables.add(batches * rows * columns, 1, [&](Index position) {
    const Index line = position / columns;
    return entry(line / rows, line % rows, position % columns);
  });
  return TableMatrices<decltype(entry(batches, rows, columns))>(entries, batches, rows, columns);
}

// A factor that is not plain becomes NaN, so that no `WeightedTerms` with it is taken.
ULPFUZZ_PORTABLE PlainFactor as_plain(const Bounded<double>& factor) {
  const bool is_plain =
      factor.flags == 0 && factor.error[kFast] == 0 && factor.error[kProven] == factor.error[kHonest];
  return {is_plain ? factor.value : std::numeric_limits<double>::quiet_NaN(), factor.error[kProven]};
}

// A row-major table of finish(batch, row, column, WeightedTerms) for the product of `weights` and `factors`.
// A thread takes one column of a few rows. So a warp loads each weight once, and factors that are side by
// side.
template <class Finish>
ULPFUZZ_PORTABLE auto add_weighted_products(ScreenTables& tables,
                                            const TableMatrices<Bounded<double>>& weights,
                                            const TableMatrices<PlainFactor>& factors, Finish finish) {
  using Entry = decltype(finish(Index{}, Index{}, Index{}, WeightedTerms{}));
  constexpr int kRows = 3;  // as many as there are registers for
  const Index bands = ceil_div(weights.rows, kRows);
  const Index columns = factors.columns;
  const auto fill = [&](Index group, Entry* entries) {
    const Index column = group % columns;
    const Index batch = group / columns / bands;
    const Index first_row = group / columns % bands * kRows;
    const PlainFactor* factor = factors.at(batch, 0, column);
    std::array<const Bounded<double>*, kRows> weight;
    for (int i = 0; i < kRows; ++i) weight[i] = weights.at(batch, lesser(first_row + i, weights.rows - 1), 0);
    std::array<WeightedTerms, kRows> sums;
    const Index weight_step = weights.column_stride;
    const Index factor_step = factors.row_stride;
    for (Index term = 0, terms = weights.columns; term < terms; ++term) {
      prefetch(factor, (term + kPrefetchDistance) * factor_step);
      for (int i = 0; i < kRows; ++i) {
        prefetch(weight[i], (term + kPrefetchDistance) * weight_step);
        sums[i].add(weight[i][term * weight_step], factor[term * factor_step]);
      }
    }
    // Indexing `sums` by a variable would take it out of the registers.
    const std::array<WeightedTerms, kRows> finished = sums;
    for (Index row = first_row; row < lesser(first_row + kRows, weights.rows); ++row)
      entries[(batch * weights.rows + row) * columns + column] =
          finish(batch, row, column, finished[row - first_row]);
  };
  const Entry* entries = tables.add_scattered<Entry>(
      weights.batches * weights.rows * columns, weights.batches * bands * columns, weights.columns, fill);
  return TableMatrices<Entry>(entries, weights.batches, weights.rows, columns);
}

}  // namespace ulpfuzz
