#include "reference/bounds/panel.hpp"

namespace ulpfuzz {
namespace {

// A larger square could be Inf, and its product with a zero NaN.
constexpr double kLargestSquare = std::numeric_limits<double>::max();

constexpr std::uint64_t kLeadingBit = 1ULL << 52;

}  // namespace

Panel::GroupRanges::GroupRanges() {
  smallest.fill(HUGE_VAL);
  finest.fill(HUGE_VAL);
}

void Panel::GroupRanges::include(Index j, double magnitude) {
  const auto bits = std::bit_cast<std::uint64_t>(magnitude);
  const double last_bit =
      magnitude - std::bit_cast<double>((bits & (kLeadingBit - 1)) != 0 ? bits & (bits - 1) : 0);
  const double normal = magnitude * (magnitude < std::numeric_limits<double>::min() ? 0x1p64 : 1);
  smallest[j] = lesser(smallest[j], magnitude != 0 ? magnitude : HUGE_VAL);
  largest[j] = greater(largest[j], magnitude);
  finest[j] = lesser(finest[j], magnitude != 0 ? last_bit : HUGE_VAL);
  fractions[j] |= std::bit_cast<std::uint64_t>(normal);
}

ValueRange Panel::GroupRanges::of(Index j) const {
  if (largest[j] == 0) return {};
  ValueRange range;
  range.include(finest[j]);
  return {smallest[j], largest[j], range.lowest_bit, 53 - std::countr_zero(fractions[j] | kLeadingBit)};
}

Panel::Panel(const VectorSet& vectors, MagnitudeFloor floor, Index terms)
    : vectors_(vectors),
      floor_(floor),
      plane_size_(std::min(terms, kMostTerms) * kGroup *
                  ceil_div(std::min(vectors.count, kMostVectors), kGroup)),
      ranges_(static_cast<std::size_t>(ceil_div(vectors.count, kGroup))),
      numbers_(std::make_unique_for_overwrite<double[]>(static_cast<std::size_t>(3 * plane_size_ + kGroup))),
      aligned_(numbers_.get() + -reinterpret_cast<std::uintptr_t>(numbers_.get()) / sizeof(double) % kGroup) {
}

void Panel::load(Index first_vector, Index first_term, Index terms) {
  if (std::pair(first_vector, first_term) == loaded_) return;
  loaded_ = {first_vector, first_term};
  count_ = std::min(kMostVectors, vectors_.count - first_vector);
  terms_ = terms;
  decode_vectors(first_vector, first_term);
  with_wide_vectors([&] {
    for (Index i = 0; i < count_; i += kGroup) measure_group(i, ranges_[(first_vector + i) / kGroup]);
  });
}

void Panel::merge_ranges(std::span<ValueRange> all) const {
  with_wide_vectors<Vectors::avx2>([&] {
    for (Index i = 0; i < vectors_.count; ++i) all[i].merge(ranges_[i / kGroup].of(i % kGroup));
  });
}

// Reads the elements in the order of memory, or a large stride would miss the cache each time.
ULPFUZZ_FLATTEN void Panel::decode_vectors(Index first_vector, Index first_term) const {
  double* values = start_of(kValues);
  const Index whole = count_ - count_ % kGroup;
  if (whole < count_) std::fill_n(values + whole * terms_, terms_ * kGroup, 0.0);
  with_constant(vectors_.dtype, [=, vectors = vectors_, count = count_, terms = terms_](auto dtype) {
    const Index corner = first_vector * vectors.vector_stride + first_term * vectors.term_stride;
    const auto element = [&](Index offset) {
      return decode(dtype, load_bits(dtype, vectors.origin, corner + offset));
    };
    const Index side_by_side = vectors.vector_stride == 1 ? whole : 0;
    for (Index k = 0; k < terms; ++k) {
      for (Index i = 0; i < side_by_side; i += kGroup) {
        ULPFUZZ_NO_OVERLAP
#pragma GCC unroll 1
        for (Index j = 0; j < kGroup; ++j)
          values[i * terms + k * kGroup + j] = element(k * vectors.term_stride + i + j);
      }
    }
    for (Index i = side_by_side; i < count; ++i) {
      double* vector = values + (i & -kGroup) * terms + (i & (kGroup - 1));
      for (Index k = 0; k < terms; ++k)
        vector[k * kGroup] = element(i * vectors.vector_stride + k * vectors.term_stride);
    }
  });
}

void Panel::measure_group(Index first, GroupRanges& all_ranges) const {
  const double* values = start_of(kValues) + first * terms_;
  double* magnitudes = start_of(kMagnitudes) + first * terms_;
  double* squares = start_of(kSquares) + first * terms_;
  const MagnitudeFloor floor = floor_;
  GroupRanges ranges = all_ranges;
  for (Index at = 0, end = terms_ * kGroup; at < end; at += kGroup) {
    ULPFUZZ_NO_OVERLAP
#pragma GCC unroll 1
    for (Index j = 0; j < kGroup; ++j) {
      const double size = std::fabs(values[at + j]);
      const double finite = size < HUGE_VAL ? size : 0;
      const double magnitude = finite != 0 ? floor.raise(finite) : 0;
      ranges.include(j, finite);
      magnitudes[at + j] = magnitude;
      squares[at + j] = lesser(magnitude * magnitude, kLargestSquare);
    }
  }
  all_ranges = ranges;
}

}  // namespace ulpfuzz
