#include "reference/ops/conv2d_reference.hpp"

#include "reference/ops/conv2d_screen.hpp"
#include "reference/ops/conv2d_transforms.hpp"

namespace ulpfuzz {
namespace {

constexpr int kResult = 2;

// Patches and kernels are copied out in blocks of this size, to be multiplied as matrices.
constexpr Index kBlockVectors = 256;
constexpr Index kBlockTerms = 1024;

ConvolutionTerms terms_of(Pass pass, const Case& test_case, const Tensors& tensors) {
  const Index groups = groups_of(test_case);
  const Axes& result = tensors[kResult].shape();
  const bool is_filter = pass == Pass::filter;
  const Index channels = result[is_filter ? 0 : 1];
  return {.pass = pass,
          .rows = filter_axis(test_case, "h", "r"),
          .columns = filter_axis(test_case, "w", "s"),
          .patches = tensors[is_filter ? 1 : 0],
          .kernels = tensors[is_filter ? 0 : 1],
          .channels = channels,
          .group_channels = channels / groups,
          .planes = is_filter ? test_case.dim("n") : tensors[0].shape()[1] / groups,
          .places = {is_filter ? result[1] : 1, result[2], result[3]}};
}

struct Range {
  Index first;
  Index count;
};

// Some terms of some vectors, side by side in their own dtype.
class Gathered {
 public:
  explicit Gathered(const TensorView& tensor) : tensor_(tensor) {}

  void start(Index vectors, Range planes, Range taps) {
    planes_ = planes;
    taps_ = taps;
    vectors_ = 0;
    offsets_.resize(static_cast<std::size_t>(taps.count));
    bytes_.resize(static_cast<std::size_t>(vectors * terms() * size_of(tensor_.dtype)));
  }

  // Works out the taps' offsets for the vectors that are added next. Returns whether any tap is a hole.
  template <class Coordinate>
  bool locate_taps(Index taps_per_row, Coordinate coordinate) {
    const Axes& strides = tensor_.geometry.strides;
    bool has_holes = false;
    Index tap_row = taps_.first == 0 ? 0 : taps_.first / taps_per_row;
    Index tap_column = taps_.first - tap_row * taps_per_row;
    Index row = coordinate(2, tap_row);
    for (Index& offset : offsets_) {
      if (tap_column == taps_per_row) {
        tap_column = 0;
        row = coordinate(2, ++tap_row);
      }
      const Index column = coordinate(3, tap_column++);
      offset =
          row == kNoElement || column == kNoElement ? kNoElement : row * strides[2] + column * strides[3];
      has_holes = has_holes || offset == kNoElement;
    }
    return has_holes;
  }

  void add(const Planes& planes) {
    switch (size_of(tensor_.dtype)) {
      case 1: return copy<std::uint8_t>(planes);
      case 2: return copy<std::uint16_t>(planes);
      case 4: return copy<std::uint32_t>(planes);
      default: return copy<std::uint64_t>(planes);
    }
  }

  Index terms() const { return planes_.count * taps_.count; }
  VectorSet vectors() const { return {tensor_.dtype, bytes_.data(), vectors_, terms(), 1}; }

 private:
  template <class Word>
  void copy(const Planes& planes) {
    constexpr Index kSize = sizeof(Word);
    const Axes& strides = tensor_.geometry.strides;
    const Index step = strides[planes.axis] * kSize;
    const std::byte* from = tensor_.data + planes.offset(planes_.first, strides[0], strides[1]) * kSize;
    std::byte* to = bytes_.data() + vectors_++ * terms() * kSize;
    const std::span<const Index> offsets = offsets_;
    for (Index plane = 0, count = planes_.count; plane < count; ++plane) {
      for (const Index offset : offsets) {
        Word word = 0;
        if (offset != kNoElement) std::memcpy(&word, from + plane * step + offset * kSize, kSize);
        std::memcpy(to, &word, kSize);
        to += kSize;
      }
    }
  }

  const TensorView& tensor_;
  Range planes_{};
  Range taps_{};
  Index vectors_ = 0;
  std::vector<Index> offsets_;
  std::vector<std::byte> bytes_;
};

void merge_ranges(std::vector<ValueRange>& totals, const std::vector<ValueRange>& parts) {
  for (std::size_t i = 0; i < totals.size(); ++i) totals[i].merge(parts[i]);
}

template <class Real>
void append_terms(DotProducts<Real>& totals, DotProducts<Real> parts) {
  const Index length = std::ssize(totals.along_lines());
  for (Index number = 0; number < std::ssize(totals.across_lines()); ++number) {
    const DotColumns<Real> line = totals.line(number);
    const DotColumns<Real> part = parts.line(number);
    for (Index i = 0; i < length; ++i) line.append(i, part[i]);
  }
  merge_ranges(totals.left, parts.left);
  merge_ranges(totals.right, parts.right);
}

template <class Real>
class ConvolutionReference final : public FastReference<Real> {
 public:
  ConvolutionReference(const Tensors& inputs, const Contract& contract, const Case& test_case, Pass pass)
      : terms_(terms_of(pass, test_case, inputs)),
        places_(element_count(terms_.places)),
        budget_(contract, terms_.count(), 1, 0) {
    if (TransformBudget::applies(contract)) transform_.emplace(terms_, contract);
  }

  // A range of positions is cut into rectangles of channels, from one group, by places.
  void expect_columns(int /*operand*/, Index first, Index count,
                      ExpectedColumns<Real> elements) const override {
    while (count > 0) {
      const Index channel = first / places_ % terms_.channels;
      const Index place = first % places_;
      const Index places = std::min(places_ - place, count);
      const Index channels = places < places_
                                 ? 1
                                 : std::min({terms_.group_channels - channel % terms_.group_channels,
                                             count / places_, kBlockVectors});
      for (Index done = 0; done < places; done += kBlockVectors) {
        expect_block(first / places_ / terms_.channels, {channel, channels},
                     {place + done, std::min(kBlockVectors, places - done)}, elements.from(done));
      }
      first += channels * places;
      count -= channels * places;
      elements = elements.from(channels * places);
    }
  }

  Precise exact(int /*operand*/, Index position) const override {
    const Element element = terms_.element_at(position / places_ / terms_.channels,
                                              position / places_ % terms_.channels, position % places_);
    return precise_sum(terms_.count(), [&](Index term) {
      const auto [patch, kernel, is_hole] = terms_.factors(element, term);
      return patch == 0 ? Precise() : Precise(patch) * kernel;
    });
  }

  double exact_cost() const override { return static_cast<double>(terms_.count() + 4) * kPreciseTermCost; }

 private:
  using Element = ConvolutionTerms::Element;

  // Kernels are on the left, and patches, with zeros in their holes, on the right.
  DotProducts<Real> multiply(const std::vector<Element>& places, Range channels,
                             std::vector<bool>& has_holes) const {
    const Index taps_per_row = terms_.kernels.shape()[3];
    const Index tap_step = std::min(terms_.taps(), kBlockTerms);
    const Index plane_step = kBlockTerms / tap_step;
    Gathered kernels(terms_.kernels);
    Gathered patches(terms_.patches);
    DotProducts<Real> dots(channels.count, std::ssize(places));
    for (Index plane = 0; plane < terms_.planes; plane += plane_step) {
      for (Index tap = 0; tap < terms_.taps(); tap += tap_step) {
        const Range planes{plane, std::min(plane_step, terms_.planes - plane)};
        const Range taps{tap, std::min(tap_step, terms_.taps() - tap)};
        kernels.start(channels.count, planes, taps);
        kernels.locate_taps(taps_per_row, [](int /*axis*/, Index at) { return at; });
        for (Index i = 0; i < channels.count; ++i) kernels.add(terms_.kernel_planes(channels.first + i));
        patches.start(std::ssize(places), planes, taps);
        for (std::size_t i = 0; i < places.size(); ++i) {
          const auto coordinate = [&](int axis, Index at) {
            return terms_.patch_coordinate(axis, axis == 2 ? places[i].row : places[i].column, at);
          };
          if (patches.locate_taps(taps_per_row, coordinate)) has_holes[i] = true;
          patches.add(places[i].patch);
        }
        append_terms(dots, dot_products<Real>(kernels.vectors(), patches.vectors(), kernels.terms(),
                                              budget_.floor_for(terms_.kernels.dtype),
                                              budget_.floor_for(terms_.patches.dtype)));
      }
    }
    return dots;
  }

  void expect_block(Index sample, Range channels, Range range, ExpectedColumns<Real> elements) const {
    std::vector<Element> places(static_cast<std::size_t>(range.count));
    for (Index i = 0; i < range.count; ++i)
      places[i] = terms_.element_at(sample, channels.first, range.first + i);
    std::vector<bool> has_holes(places.size());
    DotProducts<Real> dots = multiply(places, channels, has_holes);

    for (Index channel = 0; channel < channels.count; ++channel) {
      const Planes kernel = terms_.kernel_planes(channels.first + channel);
      Expected<long double> normwise;
      for (Index i = 0; i < range.count; ++i) {
        Expected<Real> expected = terms_.expect(
            budget_, {places[i].patch, kernel, places[i].row, places[i].column}, dots.at(channel, i),
            dots.left[channel], dots.right[i], [&]() -> bool { return has_holes[i]; });
        if (transform_) {
          if (i == 0 || places[i].patch.second != places[i - 1].patch.second)
            normwise = transform_->expect(places[i].patch, kernel);
          // A library may fall back on the direct sum.
          expected.budget = std::max(expected.budget, static_cast<Real>(normwise.budget));
          expected.spike = std::max(expected.spike, static_cast<Real>(normwise.spike));
          expected.typical = std::max(expected.typical, static_cast<Real>(normwise.typical));
          expected.flags = (expected.flags & ~kExactData) | normwise.flags;
        }
        elements.set(channel * places_ + i, expected);
      }
    }
  }

  ConvolutionTerms terms_;
  Index places_;
  DotBudget<Real> budget_;
  std::optional<TransformBudget> transform_;
};

}  // namespace

Reference convolution_reference(Pass pass, const Case& test_case, const Tensors& inputs,
                                const Contract& contract) {
  return make_reference<ConvolutionReference>(inputs, contract, test_case, pass);
}

// The budgets of transforms need long double.
std::optional<ScreenProgram> convolution_screen(Pass pass, const Case& test_case, const Tensors& inputs,
                                                const Contract& contract) {
  if (TransformBudget::applies(contract)) return std::nullopt;
  const ConvolutionTerms terms = terms_of(pass, test_case, inputs);
  const DotBudget<double> budget(contract, terms.count(), 1, 0);
  const Index samples = pass == Pass::filter ? 1 : inputs[kResult].shape()[0];
  return ScreenProgram::of<ops::ConvolutionScreen>(
      {{budget, terms.kernels.dtype, terms.patches.dtype}, terms, samples});
}

}  // namespace ulpfuzz
