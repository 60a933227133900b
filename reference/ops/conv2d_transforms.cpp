#include "reference/ops/conv2d_transforms.hpp"

#include "core/parallel.hpp"

namespace ulpfuzz {
namespace {

constexpr double kRoundingsPerButterfly = 7;  // with twiddle factors that are rounded once
constexpr Index kSmallestFft = 32;            // a library may pad any image to its tile
// Two real rows may share a complex transform, and are told apart by adding two of its values.
constexpr double kRealFftGrowth = 4;
constexpr Index kValuesPerRead = 4096;
constexpr double kTransformDeviations = 3;
constexpr double kTransformSpikeMargin = 2;

// A tile of t interpolates at infinity and at the first t - 1 of these.
constexpr double kWinogradPoints[] = {0, 1, -1, 2, -2, 0.5, -0.5, 3, -3, 1.0 / 3, -1.0 / 3, 4};

// The coefficients of the product of x - point, over all points but one.
std::vector<double> polynomial_without(std::span<const double> points, std::size_t left_out) {
  std::vector<double> coefficients{1};
  for (std::size_t i = 0; i < points.size(); ++i) {
    if (i == left_out) continue;
    coefficients.push_back(0);
    for (std::size_t j = coefficients.size() - 1; j > 0; --j)
      coefficients[j] -= points[i] * coefficients[j - 1];
  }
  return coefficients;
}

// The largest norm, of order 1 or 2, of the weights with which a tile's inputs reach one output through one
// tap, before they cancel. It does not depend on how the three matrices are scaled.
double winograd_amplification(int tile, double order) {
  const std::span<const double> points(kWinogradPoints, static_cast<std::size_t>(tile - 1));
  double largest = 0;
  for (int degree = 0; degree < tile; ++degree) {
    double total = 0;
    for (std::size_t i = 0; i <= points.size(); ++i) {
      double weight = degree == tile - 1 ? 1 : 0;  // at infinity
      if (i < points.size()) {
        weight = std::pow(points[i], degree);
        for (const double other : points) weight /= other == points[i] ? 1 : points[i] - other;
      }
      for (const double each : polynomial_without(points, i))
        total += std::pow(std::fabs(weight * each), order);
    }
    largest = std::max(largest, total);
  }
  return std::pow(largest, 2 / order);  // for two axes
}

double fft_length(const WindowAxis& axis) {
  const Index padded = std::max(kSmallestFft, axis.size + 2 * axis.pad + (axis.taps - 1) * axis.dilation);
  return static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(padded)));
}

// A range that rules out exact data: transformed values get rounded whatever the inputs were.
ValueRange any_values() {
  ValueRange range;
  range.include(1 + std::numeric_limits<double>::epsilon());
  range.include(std::numeric_limits<double>::denorm_min());
  return range;
}

std::array<DType, 4> formats_of(const Contract& contract) {
  return {contract.compute, contract.accumulator, contract.input_format.value_or(contract.compute),
          contract.partial_format.value_or(contract.compute)};
}

}  // namespace

TransformBudget::Method TransformBudget::method_of(const ConvolutionTerms& terms, Algorithm algorithm) {
  if (algorithm == Algorithm::fft) {
    const double points = fft_length(terms.rows) * fft_length(terms.columns);
    const Index tiles = terms.pass == Pass::filter ? ceil_div(terms.taps(), kSmallestFft) : 1;
    // A complex product is two real ones for each part, or three that are up to twice as large.
    return {2 * terms.planes * tiles, 3 * kRoundingsPerButterfly * std::log2(points), 2, 1, points};
  }
  const auto winograd = [](int tile) {
    const double amplification = winograd_amplification(tile, 1);
    // Each transform is two dot products, of at most a tile, with constants that are themselves rounded.
    return Method{0, 6.0 * (tile + 1), amplification, winograd_amplification(tile, 2), amplification};
  };
  static const Method kMethods[] = {winograd(4), winograd(6), winograd(13)};
  Method method = kMethods[static_cast<int>(algorithm) - static_cast<int>(Algorithm::winograd_4x4)];
  // A large kernel is cut into pieces of at least 2 x 2.
  method.products =
      terms.planes * ceil_div(terms.kernels.shape()[2], 2) * ceil_div(terms.kernels.shape()[3], 2);
  return method;
}

TransformBudget::TransformBudget(const ConvolutionTerms& terms, const Contract& contract)
    : contract_(contract),
      method_(method_of(terms, contract.algorithm)),
      planes_(terms.planes),
      patch_columns_(terms.patches.shape()[1]),
      kernel_columns_(terms.kernels.shape()[1]),
      patches_(measure(terms.patches)),
      kernels_(measure(terms.kernels)),
      products_(contract, method_.products, 1, 0) {}

std::vector<TransformBudget::Norms> TransformBudget::measure(const TensorView& tensor) const {
  const Index size = tensor.shape()[2] * tensor.shape()[3];
  const bool broadcasts = std::ranges::count(tensor.geometry.strides, 0) > 0;
  // A transformed value may underflow, so a tiny plane counts as one of which that is a rounding error.
  long double floor = 0;
  for (const DType format : formats_of(contract_))
    floor = std::max(floor, method_.gain * contract_.underflow_error(format) / unit_roundoff(format));

  std::vector<Norms> planes(static_cast<std::size_t>(tensor.shape()[0] * tensor.shape()[1]));
  parallel_for(std::ssize(planes), ceil_div(16 * kValuesPerRead, size), [&](Index first, Index count) {
    std::vector<double> buffer(static_cast<std::size_t>(std::min(size, kValuesPerRead)));
    for (Index plane = first; plane < first + count; ++plane) {
      Norms& norms = planes[plane];
      long double squares = 0;
      for (Index done = 0; done < size; done += kValuesPerRead) {
        const std::span values(buffer.data(),
                               static_cast<std::size_t>(std::min(size - done, kValuesPerRead)));
        tensor.read(plane * size + done, values);
        for (const double value : values) {
          norms.finite = norms.finite && std::isfinite(value);
          const long double magnitude = std::isfinite(value) ? std::fabs(value) : 0;
          norms.sum += magnitude;
          squares += magnitude * magnitude;
          norms.largest = std::max(norms.largest, magnitude);
        }
      }
      const bool is_flat = norms.sum * norms.sum > 0.98L * squares * static_cast<long double>(size);
      norms.root = std::sqrt(squares) + floor;
      norms.sum += floor;
      norms.largest += floor;
      norms.patterned = broadcasts || is_flat || (plane > first && norms.root == planes[plane - 1].root);
    }
  });
  return planes;
}

Expected<long double> TransformBudget::expect(const Planes& patches, const Planes& kernels) const {
  const bool is_fft = contract_.algorithm == Algorithm::fft;
  long double bound = 0;    // on a term's reach, summed over the planes
  long double outputs = 0;  // on any output that the planes give
  long double in_line = 0;
  long double at_random = 0;
  long double largest_input = 0;
  bool finite = true;
  for (Index plane = 0; plane < planes_; ++plane) {
    const Norms& patch = patches_[patches.offset(plane, patch_columns_, 1)];
    const Norms& kernel = kernels_[kernels.offset(plane, kernel_columns_, 1)];
    const long double by_tile = patch.largest * kernel.sum;
    const long double output =
        is_fft ? std::min({patch.root * kernel.root, by_tile, patch.sum * kernel.largest}) : by_tile;
    bound += is_fft ? patch.root * kernel.root : by_tile;
    outputs += output;
    if (patch.patterned || kernel.patterned) {
      in_line += output;
    } else {
      const long double noise = std::min(output, patch.largest * kernel.root);
      at_random += noise * noise;
    }
    largest_input = std::max({largest_input, patch.sum, kernel.sum});
    finite = finite && patch.finite && kernel.finite;
  }

  const long double roundoff = unit_roundoff(contract_.compute, contract_.rounding);
  const long double transforms = std::expm1(method_.roundings * roundoff);
  long double underflow = 0;
  long double largest = std::numeric_limits<long double>::max();
  for (const DType format : formats_of(contract_)) {
    underflow = std::max(underflow, method_.gain * contract_.underflow_error(format));
    largest = std::min<long double>(largest, max_finite(format));
  }
  underflow *= method_.roundings;
  underflow += method_.gain * products_.expect({}, any_values(), any_values(), 0).budget;

  const long double reach = method_.amplification * bound * (1 + transforms);
  const long double budget =
      products_.expect({reach, reach, 0, reach}, any_values(), any_values(), 0).budget + transforms * reach +
      underflow;

  // Planes with a common sign add up in a line too, but their mean is not amplified.
  const long double usual =
      outputs +
      method_.usual_amplification * std::min(outputs, in_line + kTransformDeviations * std::sqrt(at_random));
  const long double all = (1 + method_.usual_amplification) * outputs;
  const long double spike = products_.expect({usual, all, 0, usual}, any_values(), any_values(), 0).spike +
                            kTransformSpikeMargin * std::sqrt(method_.roundings) * roundoff * usual +
                            underflow;

  unsigned flags = finite ? 0U : kMayBeNonfinite;
  const long double transformed = (is_fft ? kRealFftGrowth : method_.gain) * largest_input;
  const long double peak = std::max(transformed, is_fft ? method_.gain * reach : reach);
  if (peak + budget > largest) flags |= kAvoidableOverflow;
  const long double honest = std::min(spike, budget);
  return {.budget = budget, .spike = honest, .typical = honest, .flags = flags};
}

}  // namespace ulpfuzz
