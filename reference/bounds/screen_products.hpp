// The screen's dot products: in each batch, of every left vector with every right one.
//
// An op describes its vectors with a `Factors`, which has these portable members:
//   Index batches, lefts, rights, terms;
//   Vector vector(bool is_left, Index batch, Index number) const;
// A Vector has `address(term)`, which is null for a zero that is not stored.
#pragma once

#include "reference/bounds/dot_budget.hpp"
#include "reference/bounds/product_tile.hpp"
#include "reference/op/screen_program.hpp"

namespace ulpfuzz {

// What the host works out once for an op of dot products.
struct ProductConstants {
  ProductConstants(const DotBudget<double>& of_case, DType left_dtype, DType right_dtype)
      : budget(of_case),
        left(left_dtype, of_case.floor_for(left_dtype)),
        right(right_dtype, of_case.floor_for(right_dtype)) {}

  // A tiny alpha can raise magnitudes so far that their squares overflow, which only the host guards against.
  bool suit_the_screen() const {
    return std::max({left.floor.floor, left.floor.flushed_as, right.floor.floor, right.floor.flushed_as}) <
           0x1p500;
  }

  DotBudget<double> budget;
  FactorFormat left;
  FactorFormat right;
};

template <class Factors>
class ScreenProducts {
 public:
  using Facts = DotBudget<double>::Factor;

  struct Product {
    Index batch;
    Index left;
    Index right;
    DotSums<double> sums;
  };

  ULPFUZZ_PORTABLE ScreenProducts(const Factors& factors, const ProductConstants& constants,
                                  ScreenTables& tables)
      : factors_(factors), left_(constants.left), right_(constants.right) {
    add_facts(constants.budget, tables);
    const Index tile_products = lesser(factors.lefts, kTileSide) * lesser(factors.rights, kTileSide);
    const Index products = factors.batches * factors.lefts * factors.rights;
    // A tile would be mostly empty for a thin or a short product, and a few long ones would leave the GPU
    // idle.
    const bool fills_tiles = factors.terms >= kTileTerms && tile_products >= 2 * kTileSide;
    if (factors.terms > kLongestSerialSum &&
        products <= (fills_tiles ? kTileSide * kTileSide : kThreadsToFillAGpu)) {
      add_sums_in_pieces(tables);
    } else if (fills_tiles) {
      add_sums_in_tiles(tables);
    } else {
      tables.note_terms(factors.terms);
    }
  }

  // Positions run over the right vectors first, then the left ones, then the batches.
  ULPFUZZ_PORTABLE Product at(Index position) const {
    Product product = place_of(position);
    product.sums = sums_ != nullptr ? sums_[position] : sum_of(product, 0, factors_.terms).sums();
    return product;
  }

  ULPFUZZ_PORTABLE const Facts& of_left(const Product& product) const {
    return facts_[product.batch * vectors() + product.left];
  }
  ULPFUZZ_PORTABLE const Facts& of_right(const Product& product) const {
    return facts_[product.batch * vectors() + factors_.lefts + product.right];
  }

 private:
  static constexpr Index kLongestSerialSum = 4096;
  static constexpr Index kThreadsToFillAGpu = Index{1} << 16;

  ULPFUZZ_PORTABLE Index vectors() const { return factors_.lefts + factors_.rights; }

  ULPFUZZ_PORTABLE Product place_of(Index position) const {
    const Index row = position / factors_.rights;
    const Index batch = factors_.batches == 1 ? 0 : row / factors_.lefts;
    return {batch, row - batch * factors_.lefts, position - row * factors_.rights};
  }

  ULPFUZZ_PORTABLE DotPiece sum_of(const Product& product, Index begin, Index end) const {
    return sum_in_order(factors_, left_, right_, product.batch, product.left, product.right, begin, end);
  }

  ULPFUZZ_PORTABLE void add_sums_in_pieces(ScreenTables& tables) {
    const Index count = factors_.batches * factors_.lefts * factors_.rights;
    const Index length =
        kDotBlock * ceil_div(static_cast<Index>(std::sqrt(static_cast<double>(factors_.terms))), kDotBlock);
    const Index pieces = ceil_div(factors_.terms, length);
    const DotPiece* of_pieces = tables.add(pieces * count, length, [&](Index entry) {
      const Index begin = entry / count * length;
      return sum_of(place_of(entry % count), begin, lesser(begin + length, factors_.terms));
    });
    sums_ = tables.add(count, pieces, [&](Index position) {
      DotPiece all;
      for (Index piece = 0; piece < pieces; ++piece) all.append(of_pieces[piece * count + position]);
      return all.sums();
    });
  }

  ULPFUZZ_PORTABLE void add_sums_in_tiles(ScreenTables& tables) {
    const PackedFactors packed = pack(tables);
    const Index down = ceil_div(factors_.lefts, kTileSide);
    const Index across = ceil_div(factors_.rights, kTileSide);
    sums_ = tables.add_in_blocks<DotSums<double>>(
        factors_.batches * factors_.lefts * factors_.rights, factors_.batches * down * across,
        factors_.terms / 3, [&](Index part, int thread, DotSums<double>* sums) {
          // Tiles that run side by side share vectors, which then come from the cache.
          constexpr Index kBand = 16;
          const Index number = part % (down * across);
          const Index first_row = number / (kBand * across) * kBand;
          const Index rows = lesser(kBand, down - first_row);
          const Index in_band = number - first_row * across;
          const Index batch = part / (down * across);
          const ProductTile tile{packed,
                                 left_,
                                 right_,
                                 batch,
                                 (first_row + in_band % rows) * kTileSide,
                                 in_band / rows * kTileSide};
          tile.sum(thread, sums + batch * factors_.lefts * factors_.rights);
        });
  }

  // Vectors are numbered through the left ones, and then the right ones.
  ULPFUZZ_PORTABLE auto vector_at(Index batch, Index number) const {
    const bool is_left = number < factors_.lefts;
    return factors_.vector(is_left, batch, is_left ? number : number - factors_.lefts);
  }
  ULPFUZZ_PORTABLE const FactorFormat& format_at(Index number) const {
    return number < factors_.lefts ? left_ : right_;
  }

  ULPFUZZ_PORTABLE PackedFactors pack(ScreenTables& tables) const {
    const Index places = ceil_div(factors_.terms, kTileTerms);
    const auto* chunks = tables.add(factors_.batches * places * vectors(), kTileTerms, [&](Index entry) {
      const Index number = entry % vectors();
      const Index line = entry / vectors();
      const auto vector = vector_at(line / places, number);
      PackedFactors::Chunk chunk;
      for (int first = 0; first < kTileTerms; first += kLoadsAtOnce) {
        const LoadedFactors loaded =
            load_factors(vector, line % places * kTileTerms + first, 1, factors_.terms);
        for (int i = 0; i < kLoadsAtOnce; ++i) chunk.terms[first + i] = loaded[i].decoded(format_at(number));
      }
      return chunk;
    });
    return {chunks, factors_.lefts, factors_.rights, factors_.terms};
  }

  // A long vector is measured in pieces, so that no thread waits for thousands of loads in turn.
  ULPFUZZ_PORTABLE void add_facts(const DotBudget<double>& budget, ScreenTables& tables) {
    const Index count = factors_.batches * vectors();
    const Index length =
        greater<Index>(32, static_cast<Index>(std::sqrt(static_cast<double>(factors_.terms))));
    const Index pieces = greater<Index>(1, ceil_div(factors_.terms, length));
    const ValueRange* of_pieces = tables.add(pieces * count, length, [&](Index entry) {
      const Index number = entry % count % vectors();
      const auto vector = vector_at(entry % count / vectors(), number);
      ValueRange range;
      for (Index term = entry / count * length, end = lesser(term + length, factors_.terms); term < end;
           term += kLoadsAtOnce) {
        for (const LoadedFactor& factor : load_factors(vector, term, 1, end)) {
          const double size = std::fabs(factor.decoded(format_at(number)));
          if (size != 0 && size < HUGE_VAL) range.include(size);
        }
      }
      return range;
    });
    facts_ = tables.add(count, pieces, [&](Index number) {
      ValueRange range;
      for (Index piece = 0; piece < pieces; ++piece) range.merge(of_pieces[piece * count + number]);
      return budget.inspect(range);
    });
  }

  Factors factors_;
  const FactorFormat& left_;
  const FactorFormat& right_;

  const Facts* facts_ = nullptr;
  const DotSums<double>* sums_ = nullptr;  // null if each element sums its own terms
};

}  // namespace ulpfuzz
