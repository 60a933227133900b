#include "reference/dot_products.hpp"

#include <memory>

#include "reference/block_product.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kTermsPerPanel = 128;
constexpr Index kVectorsPerPanel = 64;

// A larger square could be Inf, and its product with a zero NaN.
constexpr double kLargestSquare = std::numeric_limits<double>::max();

// Some terms of kGroup vectors, decoded and interleaved.
struct VectorGroup {
  double* values;
  double* magnitudes;
  double* squares;
};

// The ValueRange of each vector of a group, in a form that vector instructions can keep.
struct GroupRanges {
  GroupRanges() {
    smallest.fill(HUGE_VAL);
    finest.fill(HUGE_VAL);
  }

  void include(Index j, double magnitude) {
    constexpr std::uint64_t kFraction = (1ULL << 52) - 1;
    const auto bits = std::bit_cast<std::uint64_t>(magnitude);
    const double last_bit =
        magnitude - std::bit_cast<double>((bits & kFraction) != 0 ? bits & (bits - 1) : 0);
    const double nonzero_bit = magnitude != 0 ? last_bit : HUGE_VAL;
    smallest[j] = lesser(smallest[j], magnitude != 0 ? magnitude : HUGE_VAL);
    largest[j] = greater(largest[j], magnitude);
    finest[j] = lesser(finest[j], nonzero_bit);
    widest[j] = greater(widest[j], magnitude / nonzero_bit);
  }

  ValueRange of(Index j) const {
    if (largest[j] == 0) return {};
    ValueRange range;
    range.include(finest[j]);
    return {smallest[j], largest[j], range.lowest_bit,
            top_bit(static_cast<std::uint64_t>(static_cast<Index>(widest[j]))) + 1};
  }

  std::array<double, kGroup> smallest;
  std::array<double, kGroup> largest{};
  std::array<double, kGroup> finest;    // the value of a number's last bit that is set
  std::array<double, kGroup> widest{};  // a number over that
};

// A block of terms from some vectors.
class Panel {
 public:
  Panel(const VectorSet& vectors, MagnitudeFloor floor, Index terms)
      : vectors_(vectors),
        floor_(floor),
        group_size_(std::min(terms, kTermsPerPanel) * kGroup),
        ranges_(static_cast<std::size_t>(ceil_div(vectors.count, kGroup))),
        numbers_(std::make_unique_for_overwrite<double[]>(static_cast<std::size_t>(
            3 * group_size_ * ceil_div(std::min(vectors.count, kVectorsPerPanel), kGroup)))) {}

  // Returns how many vectors it holds.
  Index load(Index first_vector, Index first_term, Index terms) {
    const Index count = std::min(kVectorsPerPanel, vectors_.count - first_vector);
    if (std::pair(first_vector, first_term) == loaded_) return count;
    loaded_ = {first_vector, first_term};
    for (Index i = 0; i < count; i += kGroup) {
      const VectorGroup group = group_at(i);
      decode_group(first_vector + i, std::min(kGroup, count - i), first_term, terms, group.values);
      with_wide_vectors([&] {
        measure(group.values, group.magnitudes, group.squares, terms, floor_,
                ranges_[(first_vector + i) / kGroup]);
      });
    }
    return count;
  }

  VectorGroup group_at(Index first) const {
    double* start = &numbers_[first / kGroup * 3 * group_size_];
    return {start, start + group_size_, start + 2 * group_size_};
  }

  void copy_ranges(std::span<ValueRange> all) const {
    for (Index i = 0; i < vectors_.count; ++i) all[i] = ranges_[i / kGroup].of(i % kGroup);
  }

 private:
  ULPFUZZ_FLATTEN void decode_group(Index first_vector, Index count, Index first_term, Index terms,
                                    double* values) const {
    if (count < kGroup) std::fill_n(values, terms * kGroup, 0.0);
    with_constant(vectors_.dtype, [=, vectors = vectors_](auto dtype) {
      const Index corner = first_vector * vectors.vector_stride + first_term * vectors.term_stride;
      for (Index k = 0; k < terms; ++k) {
        for (Index j = 0; j < count; ++j) {
          values[k * kGroup + j] = decode(
              dtype,
              load_bits(dtype, vectors.origin, corner + j * vectors.vector_stride + k * vectors.term_stride));
        }
      }
    });
  }

  static void measure(const double* __restrict values, double* __restrict magnitudes,
                      double* __restrict squares, Index terms, MagnitudeFloor floor,
                      GroupRanges& all_ranges) {
    GroupRanges ranges = all_ranges;
    for (Index at = 0; at < terms * kGroup; at += kGroup) {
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

  VectorSet vectors_;
  MagnitudeFloor floor_;
  Index group_size_;
  std::vector<GroupRanges> ranges_;
  std::unique_ptr<double[]> numbers_;
  std::pair<Index, Index> loaded_{-1, -1};
};

// The totals of the first vectors of one group against those of another.
template <class Real>
struct Totals {
  DotProducts<Real>& products;
  Index first_line;
  Index ones;
  Index first;
  Index count;
};

void add_products(VectorGroup ones, VectorGroup group, Index terms, const Totals<double> totals) {
  ProductBlock sums;
  ProductBlock magnitudes;
  ProductBlock squares;
  const Vectors vectors = widest_vectors();
  multiply_groups(ones.values, totals.ones, group.values, terms, sums, vectors);
  multiply_groups(ones.magnitudes, totals.ones, group.magnitudes, terms, magnitudes, vectors);
  multiply_groups(ones.squares, totals.ones, group.squares, terms, squares, vectors);
  with_wide_vectors([&] {
    for (Index i = 0; i < totals.ones; ++i) {
      const DotColumns<double> line = totals.products.line(totals.first_line + i);
      ULPFUZZ_NO_OVERLAP
#pragma GCC unroll 1
      for (Index j = 0; j < kGroup; ++j)
        line.append(totals.first + j, {sums.at[i][j], magnitudes.at[i][j], squares.at[i][j]});
    }
  });
}

void add_products(VectorGroup ones, VectorGroup group, Index terms, const Totals<long double> totals) {
  for (Index i = 0; i < totals.ones; ++i) {
    for (Index j = 0; j < totals.count; ++j) {
      long double sum = 0;
      long double magnitudes = 0;
      long double squares = 0;
      double nonfinite = 0;  // kept apart, as x87 arithmetic on NaN and Inf is very slow
      for (Index at = 0; at < terms * kGroup; at += kGroup) {
        if (!std::isfinite(ones.values[at + i]) || !std::isfinite(group.values[at + j])) {
          nonfinite += ones.values[at + i] * group.values[at + j];
          continue;
        }
        const long double magnitude =
            static_cast<long double>(ones.magnitudes[at + i]) * group.magnitudes[at + j];
        sum += static_cast<long double>(ones.values[at + i]) * group.values[at + j];
        magnitudes += magnitude;
        squares += magnitude * magnitude;
      }
      totals.products.line(totals.first_line + i)
          .append(totals.first + j, {sum + nonfinite, magnitudes, squares});
    }
  }
}

}  // namespace

Index screen_depth(Index terms) {
  return std::min(terms, kTermsPerPanel) + ceil_div(terms, kTermsPerPanel) + 1;
}

template <class Real>
DotProducts<Real> dot_products(const VectorSet& left, const VectorSet& right, Index terms,
                               MagnitudeFloor left_floor, MagnitudeFloor right_floor) {
  DotProducts<Real> result(left.count, right.count);
  Panel left_panel(left, left_floor, terms);
  Panel right_panel(right, right_floor, terms);

  Panel& ones = result.has_lines_for_left() ? left_panel : right_panel;
  Panel& groups = result.has_lines_for_left() ? right_panel : left_panel;

  for (Index first_term = 0; first_term < terms; first_term += kTermsPerPanel) {
    const Index block = std::min(kTermsPerPanel, terms - first_term);
    for (Index i0 = 0; i0 < std::min(left.count, right.count); i0 += kVectorsPerPanel) {
      const Index one_count = ones.load(i0, first_term, block);
      for (Index j0 = 0; j0 < std::max(left.count, right.count); j0 += kVectorsPerPanel) {
        const Index group_count = groups.load(j0, first_term, block);
        for (Index j = 0; j < group_count; j += kGroup) {
          for (Index i = 0; i < one_count; i += kGroup) {
            add_products(ones.group_at(i), groups.group_at(j), block,
                         Totals<Real>{result, i0 + i, std::min(kGroup, one_count - i), j0 + j,
                                      std::min(kGroup, group_count - j)});
          }
        }
      }
    }
  }
  left_panel.copy_ranges(result.left);
  right_panel.copy_ranges(result.right);
  return result;
}

template DotProducts<double> dot_products(const VectorSet&, const VectorSet&, Index, MagnitudeFloor,
                                          MagnitudeFloor);
template DotProducts<long double> dot_products(const VectorSet&, const VectorSet&, Index, MagnitudeFloor,
                                               MagnitudeFloor);

}  // namespace ulpfuzz
