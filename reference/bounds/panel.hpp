// A block of terms from some vectors, decoded and grouped for the fast reference's products.
#pragma once

#include <array>
#include <memory>

#include "reference/bounds/block_product.hpp"
#include "reference/bounds/dot_products.hpp"

namespace ulpfuzz {

class Panel {
 public:
  static constexpr Index kMostTerms = kDotBlock;
  static constexpr Index kMostVectors = 18 * kGroup;

  enum Plane { kValues, kMagnitudes, kSquares };

  Panel(const VectorSet& vectors, MagnitudeFloor floor, Index terms);

  // Loads as many vectors as there is room for.
  void load(Index first_vector, Index first_term, Index terms);

  Index count() const { return count_; }
  Index terms() const { return terms_; }
  GroupedVectors plane(Plane plane) const { return {start_of(plane), count_}; }

  // The vector's terms are kGroup apart.
  const double* vector(Plane plane, Index i) const {
    return start_of(plane) + (i - i % kGroup) * terms_ + i % kGroup;
  }

  // Merges in the range of each vector, over all the terms loaded so far.
  void merge_ranges(std::span<ValueRange> all) const;

 private:
  // The ValueRange of each vector of a group, in a form that vector instructions can keep.
  struct GroupRanges {
    GroupRanges();
    void include(Index j, double magnitude);
    ValueRange of(Index j) const;

    std::array<double, kGroup> smallest;
    std::array<double, kGroup> largest{};
    std::array<double, kGroup> finest;              // the value of a number's last bit that is set
    std::array<std::uint64_t, kGroup> fractions{};  // the bits that any number has after its first
  };

  double* start_of(Plane plane) const { return aligned_ + plane * plane_size_; }
  void decode_vectors(Index first_vector, Index first_term) const;
  void measure_group(Index first, GroupRanges& all_ranges) const;

  VectorSet vectors_;
  MagnitudeFloor floor_;
  Index plane_size_;
  std::vector<GroupRanges> ranges_;
  std::unique_ptr<double[]> numbers_;
  double* aligned_;  // to a cache line, which no load then crosses
  std::pair<Index, Index> loaded_{-1, -1};
  Index count_ = 0;
  Index terms_ = 0;
};

}  // namespace ulpfuzz
