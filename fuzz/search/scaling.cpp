#include "fuzz/search/scaling.hpp"

#include "check/limits/limits.hpp"
#include "check/residency.hpp"
#include "core/error.hpp"
#include "fuzz/search/generator.hpp"

namespace ulpfuzz {
namespace {

using Extents = std::vector<Index>;

// The scale doubles in two steps.
constexpr int kScaleSteps = 2 * 60;

constexpr int kSettingsTried = 8;
constexpr double kMostHostBytes = 0x1p32;

// Each is past a place where an index breaks: a grid ends at 2^21 to 2^23 rows, and a float's whole numbers
// at 2^24. The second is where data sets of a round size lie.
constexpr Index kTallLengths[] = {1 << 24, 10'000'000, 1 << 23, 1 << 22, 1 << 21, 1 << 20};
constexpr Index kTallEnough = 1 << 23;
constexpr double kOverdraftToBeTall = 1.5;
constexpr Index kTallMultiple = 256;

// A power of two, or one and a half times one.
Index round_size_below(double size) {
  const auto whole = static_cast<std::uint64_t>(std::clamp(size * (1 + 1e-9), 1.0, 0x1p56));
  const std::uint64_t power = std::bit_floor(whole);
  return static_cast<Index>(whole >= power + power / 2 ? power + power / 2 : power);
}

Extents extents_at(const ScalableShape& shape, int step) {
  constexpr std::array<Index, 4> kTails{3, 1, 7, 5};
  constexpr Index kSmallestTiled = 16;
  const double scale = std::ldexp(step % 2 == 0 ? 1 : 1.5, step / 2);
  Extents extents;
  for (const auto& [low, high, power] : shape.dims) {
    const double wanted = std::pow(scale, power);
    Index extent = wanted >= static_cast<double>(high) ? high : round_size_below(wanted);
    if (shape.ragged && extent >= kSmallestTiled) extent += kTails.at(extents.size() % kTails.size());
    extents.push_back(std::clamp(extent, low, high));
  }
  return extents;
}

Case with_extents(const Subject& subject, Case item, const Extents& extents) {
  for (std::size_t dim = 0; dim < extents.size(); ++dim) {
    if (subject.limits().leader_of(dim) != dim) continue;
    const AllowedSizes& allowed = subject.limits().sizes(dim);
    const Index below = allowed.nearest_below(extents[dim]);
    subject.limits().set_extent(item, dim, below > 0 ? below : allowed.nearest_above(extents[dim]));
  }
  repair_case(subject, item);
  return item;
}

std::optional<Case> supported_case(const Subject& subject, Case base, const Extents& extents, double cost,
                                   int attempts, Random& random) {
  for (int attempt = 0; attempt < attempts; ++attempt) {
    if (attempt > 0) draw_ordinary_settings(subject, random, base);
    Case item = with_extents(subject, base, extents);
    if (large_case_cost(subject, item) <= cost && is_valid(subject, item) && is_supported(subject, item))
      return item;
  }
  return std::nullopt;
}

// Only the dims that lie along memory get the width, since those are the ones that kernels want aligned.
Extents narrow_extents(const Subject& subject, Index width) {
  const OpSchema& op = subject.op().schema();
  Extents extents;
  for (const DimSpec& dim : op.dims) {
    const auto is_last = [&](const OperandSpec& each) {
      return !each.optional && each.axes.back() == dim.name && each.axes.size() > 1;
    };
    const Index wanted = std::ranges::any_of(op.operands, is_last) ? width : 1;
    extents.push_back(dim.usual_largest > 0 ? std::min(wanted, dim.usual_largest) : wanted);
  }
  return extents;
}

// A sum of one term, or a row of one element, hides most faults. So the other dims grow if they cheaply can.
Case with_wider_slices(const Subject& subject, const Case& base, Case item, Extents extents, double cost,
                       Random& random) {
  const std::vector<DimSpec>& specs = subject.op().schema().dims;
  for (const Index width : {2, 3, 5, 8}) {
    for (std::size_t dim = extents.size(); dim-- > 0;) {
      const Index largest = specs[dim].usual_largest;
      if (extents[dim] >= width || specs[dim].fallback == 1 || (largest > 0 && width > largest)) continue;
      const Index before = std::exchange(extents[dim], width);
      if (std::optional<Case> wider = supported_case(subject, base, extents, cost, 1, random)) {
        item = std::move(*wider);
      } else {
        extents[dim] = before;
      }
    }
  }
  return item;
}

}  // namespace

double large_case_cost(const Subject& subject, const Case& item) {
  try {
    const double most_bytes = std::min(kMostHostBytes, static_cast<double>(case_memory_limit()) / 2);
    if (subject.op().work(item) > kMostWork || is_giant(subject, item) ||
        Residency{}.host_bytes(subject, item) > most_bytes)
      return HUGE_VAL;
    // The model allows for a plain loop on the CPU, but a kernel in Python is a library's vectorised one.
    constexpr double kSavedByVectors = 1.9;
    const Target& target = subject.target();
    const bool is_vectorised = target.stack == Stack::python && target.device == DeviceKind::cpu;
    return subject.cost(item) - (is_vectorised ? kSavedByVectors * subject.op().work(item) : 0);
  } catch (const InputError&) {
    return HUGE_VAL;
  }
}

double least_cost(const Subject& subject, const Case& base, const ScalableShape& shape) {
  return large_case_cost(subject, with_extents(subject, base, extents_at(shape, 0)));
}

std::optional<Case> largest_case(const Subject& subject, const Case& base, const ScalableShape& shape,
                                 double cost, Random& random) {
  int step = 0;
  for (int too_far = kScaleSteps; too_far - step > 1;) {
    const int middle = (step + too_far) / 2;
    const bool fits =
        large_case_cost(subject, with_extents(subject, base, extents_at(shape, middle))) <= cost;
    (fits ? step : too_far) = middle;
  }
  Extents tried = extents_at(shape, step);
  if (auto item = supported_case(subject, base, tried, cost, kSettingsTried, random)) return item;
  // Kernels that take only some sizes take powers of two.
  const ScalableShape aligned_shape{shape.dims};
  for (step -= step % 2; step >= 0; step -= 2) {
    const Extents extents = extents_at(aligned_shape, step);
    if (std::exchange(tried, extents) == extents) continue;
    if (auto item = supported_case(subject, base, extents, cost, 2, random)) return item;
  }
  return std::nullopt;
}

std::optional<Case> tallest_case(const Subject& subject, const Case& base, std::size_t dim, double cost,
                                 Random& random) {
  const AllowedSizes& allowed = subject.limits().sizes(dim);
  for (const Index boundary : kTallLengths) {
    if (allowed.largest() < boundary) continue;
    const Index length = boundary + (random.between(boundary / 256, boundary / 64) | 1);
    for (const Index width : {2, 1, 8, 32}) {
      if (width == 1 && boundary > kTallEnough) continue;
      Extents extents = narrow_extents(subject, width);
      extents[dim] =
          allowed.nearest_above(width > 2 ? ceil_div(length, kTallMultiple) * kTallMultiple : length);
      const double most = boundary == kTallEnough ? kOverdraftToBeTall * cost : cost;
      if (auto item = supported_case(subject, base, extents, most, kSettingsTried / 2, random))
        return with_wider_slices(subject, base, std::move(*item), extents, cost / 2, random);
    }
  }
  return std::nullopt;
}

}  // namespace ulpfuzz
