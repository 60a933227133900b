#include "fuzz/search/scaling.hpp"

#include <utility>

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

// Lengths at which indexing tends to break: a grid ends at 2^21 to 2^23 rows, and a float's whole numbers end
// at 2^24. Ten million is a common size of data sets.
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

Case with_extents(const Harness& harness, Case test_case, const Extents& extents) {
  for (std::size_t dim = 0; dim < extents.size(); ++dim) {
    if (harness.limits().leader_of(dim) != dim) continue;
    const AllowedSizes& allowed = harness.limits().sizes(dim);
    const Index below = allowed.nearest_below(extents[dim]);
    harness.limits().set_extent(test_case, dim, below > 0 ? below : allowed.nearest_above(extents[dim]));
  }
  repair_case(harness, test_case);
  return test_case;
}

std::optional<Case> supported_case(const Harness& harness, Case base, const Extents& extents, double cost,
                                   int attempts, Random& random) {
  for (int attempt = 0; attempt < attempts; ++attempt) {
    if (attempt > 0) draw_ordinary_settings(harness, random, base);
    Case test_case = with_extents(harness, base, extents);
    if (large_case_cost(harness, test_case) <= cost && is_valid(harness, test_case) &&
        is_supported(harness, test_case))
      return test_case;
  }
  return std::nullopt;
}

// Only the dims that lie along memory get the width, since those are the ones that kernels want aligned.
Extents narrow_extents(const Harness& harness, Index width) {
  const OpSchema& op = harness.op().schema();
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
Case with_wider_slices(const Harness& harness, const Case& base, Case test_case, Extents extents, double cost,
                       Random& random) {
  const std::vector<DimSpec>& specs = harness.op().schema().dims;
  for (const Index width : {2, 3, 5, 8}) {
    for (std::size_t dim = extents.size(); dim-- > 0;) {
      const Index largest = specs[dim].usual_largest;
      if (extents[dim] >= width || specs[dim].default_value == 1 || (largest > 0 && width > largest))
        continue;
      const Index before = std::exchange(extents[dim], width);
      if (std::optional<Case> wider = supported_case(harness, base, extents, cost, 1, random)) {
        test_case = std::move(*wider);
      } else {
        extents[dim] = before;
      }
    }
  }
  return test_case;
}

}  // namespace

double large_case_cost(const Harness& harness, const Case& test_case) {
  try {
    const double most_bytes = std::min(kMostHostBytes, static_cast<double>(case_memory_limit()) / 2);
    if (harness.op().work(test_case) > kMostWork || is_giant(harness, test_case) ||
        Residency{}.host_bytes(harness, test_case) > most_bytes)
      return HUGE_VAL;
    // The model allows for a plain loop on the CPU, but a kernel in Python is a library's vectorised one.
    constexpr double kSavedByVectors = 1.9;
    const Target& target = harness.target();
    const bool is_vectorised = target.worker_kind == WorkerKind::python && target.device == DeviceKind::cpu;
    return harness.cost(test_case) / screen_speed_up(harness, test_case) -
           (is_vectorised ? kSavedByVectors * harness.op().work(test_case) : 0);
  } catch (const InputError&) {
    return HUGE_VAL;
  }
}

double least_cost(const Harness& harness, const Case& base, const ScalableShape& shape) {
  return large_case_cost(harness, with_extents(harness, base, extents_at(shape, 0)));
}

std::optional<Case> largest_case(const Harness& harness, const Case& base, const ScalableShape& shape,
                                 double cost, Random& random) {
  int step = 0;
  for (int too_far = kScaleSteps; too_far - step > 1;) {
    const int middle = (step + too_far) / 2;
    const bool fits =
        large_case_cost(harness, with_extents(harness, base, extents_at(shape, middle))) <= cost;
    (fits ? step : too_far) = middle;
  }
  Extents tried = extents_at(shape, step);
  if (auto test_case = supported_case(harness, base, tried, cost, kSettingsTried, random)) return test_case;
  // Kernels that take only some sizes take powers of two.
  const ScalableShape aligned_shape{shape.dims};
  for (step -= step % 2; step >= 0; step -= 2) {
    const Extents extents = extents_at(aligned_shape, step);
    if (std::exchange(tried, extents) == extents) continue;
    if (auto test_case = supported_case(harness, base, extents, cost, 2, random)) return test_case;
  }
  return std::nullopt;
}

std::optional<Case> tallest_case(const Harness& harness, const Case& base, std::size_t dim, double cost,
                                 Random& random) {
  const AllowedSizes& allowed = harness.limits().sizes(dim);
  for (const Index boundary : kTallLengths) {
    if (allowed.largest() < boundary) continue;
    const Index length = boundary + (random.between(boundary / 256, boundary / 64) | 1);
    for (const Index width : {2, 1, 8, 32}) {
      if (width == 1 && boundary > kTallEnough) continue;
      Extents extents = narrow_extents(harness, width);
      extents[dim] =
          allowed.nearest_above(width > 2 ? ceil_div(length, kTallMultiple) * kTallMultiple : length);
      const double most = boundary == kTallEnough ? kOverdraftToBeTall * cost : cost;
      if (auto test_case = supported_case(harness, base, extents, most, kSettingsTried / 2, random))
        return with_wider_slices(harness, base, std::move(*test_case), extents, cost / 2, random);
    }
  }
  return std::nullopt;
}

}  // namespace ulpfuzz
