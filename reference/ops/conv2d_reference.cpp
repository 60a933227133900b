#include "reference/ops/conv2d_reference.hpp"

#include "reference/ops/conv2d_screen.hpp"
#include "reference/ops/conv2d_transforms.hpp"

namespace ulpfuzz {
namespace {

constexpr int kResult = 2;

// Patches and kernels are copied out in blocks of this size, to be multiplied as matrices.
constexpr Index kBlockVectors = 256;
constexpr Index kBlockTerms = 8 * kDotBlock;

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

// A stretch of the terms of some vectors, side by side in their own dtype.
class Gathered {
 public:
  Gathered(const TensorView& tensor, Index tap_rows, Index taps_per_row)
      : tensor_(tensor), tap_rows_(tap_rows), taps_per_row_(taps_per_row) {}

  void start(Index vectors, Range terms) {
    terms_ = terms;
    vectors_ = 0;
    offsets_.resize(static_cast<std::size_t>(std::min(terms.count, taps())));
    bytes_.resize(static_cast<std::size_t>(vectors * terms.count * size_of(tensor_.dtype)));
  }

  // Works out the taps' offsets for the vectors that are added next. Returns whether any tap is a hole.
  template <class Coordinate>
  bool locate_taps(Coordinate coordinate) {
    const Axes& strides = tensor_.geometry.strides;
    bool has_holes = false;
    Index tap_row = terms_.first == 0 ? 0 : terms_.first / taps_per_row_ % tap_rows_;
    Index tap_column = terms_.first == 0 ? 0 : terms_.first % taps_per_row_;
    Index row = coordinate(2, tap_row);
    for (Index& offset : offsets_) {
      if (tap_column == taps_per_row_) {
        tap_column = 0;
        if (++tap_row == tap_rows_) tap_row = 0;
        row = coordinate(2, tap_row);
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

  VectorSet vectors() const { return {tensor_.dtype, bytes_.data(), vectors_, terms_.count, 1}; }

 private:
  Index taps() const { return tap_rows_ * taps_per_row_; }

  template <class Word>
  void copy(const Planes& planes) {
    constexpr Index kSize = sizeof(Word);
    const Axes& strides = tensor_.geometry.strides;
    const std::span<const Index> offsets = offsets_;
    const Index taps_in_plane = taps();
    const Index step = strides[planes.axis];
    Index plane = planes.offset(terms_.first / taps_in_plane, strides[0], strides[1]);
    Index tap = terms_.first % taps_in_plane;
    const std::byte* from = tensor_.data;
    std::byte* to = bytes_.data() + vectors_++ * terms_.count * kSize;
    for (Index left = terms_.count; left > 0; left -= std::ssize(offsets)) {
      for (const Index offset : offsets.first(std::min<std::size_t>(left, offsets.size()))) {
        Word word = 0;
        if (offset != kNoElement) std::memcpy(&word, from + (plane + offset) * kSize, kSize);
        std::memcpy(to, &word, kSize);
        to += kSize;
        if (++tap < taps_in_plane) continue;
        tap = 0;
        plane += step;
      }
    }
  }

  const TensorView& tensor_;
  Index tap_rows_;
  Index taps_per_row_;
  Range terms_{};
  Index vectors_ = 0;
  std::vector<Index>
      offsets_;  // of one tap after another, from the first term's on; they repeat in each plane
  std::vector<std::byte> bytes_;
};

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
    const Axes& taps = terms_.kernels.shape();
    Gathered kernels(terms_.kernels, taps[2], taps[3]);
    Gathered patches(terms_.patches, taps[2], taps[3]);
    DotProducts<Real> dots(channels.count, std::ssize(places));
    for (Index first = 0; first < terms_.count(); first += kBlockTerms) {
      const Range terms{first, std::min(kBlockTerms, terms_.count() - first)};
      kernels.start(channels.count, terms);
      kernels.locate_taps([](int /*axis*/, Index at) { return at; });
      for (Index i = 0; i < channels.count; ++i) kernels.add(terms_.kernel_planes(channels.first + i));
      patches.start(std::ssize(places), terms);
      for (std::size_t i = 0; i < places.size(); ++i) {
        const auto coordinate = [&](int axis, Index at) {
          return terms_.patch_coordinate(axis, axis == 2 ? places[i].row : places[i].column, at);
        };
        if (patches.locate_taps(coordinate)) has_holes[i] = true;
        patches.add(places[i].patch);
      }
      add_dot_products(dots, kernels.vectors(), patches.vectors(), terms.count,
                       budget_.floor_for(terms_.kernels.dtype), budget_.floor_for(terms_.patches.dtype));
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
