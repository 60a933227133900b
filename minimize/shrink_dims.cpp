// Shrinks a case's dims. Often only scattered sizes fail, depending on how a kernel tiles its work, so
// bisection alone is not enough.
#include <numeric>
#include <set>

#include "check/limits/limits.hpp"
#include "minimize/shrinker.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kAlwaysTriedUpTo = 16;
constexpr Index kLongestPeriod = 256;
constexpr Index kMostSizesPerScan = 4096;
constexpr Index kFewestSizesInAPartScan = 64;
constexpr int kMostScansOverBudget = 3;
constexpr Index kMostGrowth = 4;
constexpr Index kAlignment = 8;

Index floor_power(Index value) {
  return static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(value)));
}

// Likely sizes below `extent`: the smallest ones, powers of two and their successors, and the remainders of
// `extent` by those powers.
std::set<Index> landmarks_below(Index extent) {
  std::set<Index> sizes;
  for (Index size = 1; size <= kAlwaysTriedUpTo; ++size) sizes.insert(size);
  for (Index power = 2; power < extent; power *= 2)
    sizes.insert({power, power + 1, extent % power, power + extent % power});
  std::erase_if(sizes, [&](Index size) { return size < 1 || size >= extent; });
  return sizes;
}

std::vector<std::size_t> shortest_first(const Case& test_case) {
  std::vector<std::size_t> dims(test_case.dims.size());
  std::iota(dims.begin(), dims.end(), 0);
  std::ranges::stable_sort(dims, {}, [&](std::size_t dim) { return test_case.dims[dim].value; });
  return dims;
}

// Shrinks one dim of the best case. A "size" here is a rank among the sizes that the target allows, which is
// the size itself if the target has no limits.
class DimSearch {
 public:
  DimSearch(Shrinker& shrinker, std::size_t dim)
      : shrinker_(shrinker),
        prober_(shrinker.prober()),
        dim_(dim),
        allowed_(shrinker.harness().limits().sizes(dim)) {}

  void jump() {
    std::set<Index> sizes = landmarks_below(extent());
    if (extent() > 0 && shrinker_.op().schema().dims[dim_].default_value == 0) sizes.insert(0);
    if (const Index least = allowed_.rank_of(allowed_.smallest()); least > 0) sizes.insert(least);
    take({sizes.begin(), sizes.end()});
  }

  void shrink() {
    jump();
    if (extent() > kAlwaysTriedUpTo) {
      if (!prober_.is_expensive(shrinker_.best()) || fails_at(extent() - 1) || is_sparse()) descend(1);
      // Scan less if the failure looks like a simple threshold, or if the case is expensive and its period is
      // already known.
      const bool is_expensive = prober_.is_expensive(shrinker_.best()) && !prober_.is_fatal();
      const bool is_plain = !is_sparse() || (is_expensive && repeats_at_a_power_of_two());
      scan_residues(shrinker_.best(), extent() - 1, !is_plain ? 1 : is_expensive ? 1.0 / 64 : 1.0 / 8, true);
      follow_neighbours();
    }
    cut_out_slices();
  }

  bool is_sparse() {
    if (extent() <= kAlwaysTriedUpTo) return false;
    return std::ranges::any_of(sizes_just_above(extent()), [&](Index size) {
      const std::optional<Case> test_case = at(size);
      return test_case && prober_.probe(*test_case).answer != Answer::fails;
    });
  }

  // Tries the sizes up to `longest` that equal the current one modulo a power of two, for ever smaller
  // powers. With `shrinks` it continues from each failing case that it finds; without, it returns true at the
  // first.
  bool scan_residues(Case base, Index longest, double share, bool shrinks) {
    const double budget = prober_.scan_budget() * share;
    int over_budget = 0;
    // Without `shrinks` the base case is only a guess, so sizes less aligned than the current one are not
    // worth trying.
    const Index finest = shrinks ? 1 : std::clamp<Index>(extent() & -extent(), 1, kAlignment);
    for (Index stride = floor_power(longest); stride >= finest && over_budget < kMostScansOverBudget;
         stride /= 2) {
      Candidates candidates;
      double cost = 0;
      // Every second size with this stride was already tried with the previous one.
      Index size = (extent_of(base) + stride - 1) % (2 * stride) + 1;
      for (; size <= longest && cost < budget && std::ssize(candidates) < kMostSizesPerScan;
           size += 2 * stride) {
        candidates.push_back(resized(base, size));
        if (candidates.back()) cost += prober_.cost(*candidates.back());
      }
      const bool is_hopeless = cost > budget / 8 && std::ssize(candidates) < kFewestSizesInAPartScan;
      if (is_hopeless || size <= longest) ++over_budget;
      if (is_hopeless || !(shrinks ? shrinker_.take_smaller(candidates) : shrinker_.take_first(candidates)))
        continue;
      if (!shrinks) return true;
      base = shrinker_.best();
      longest = extent() - 1;
      over_budget = 0;
    }
    return false;
  }

 private:
  Index extent_of(const Case& test_case) const { return allowed_.rank_of(test_case.dims[dim_].value); }
  Index extent() const { return extent_of(shrinker_.steps().back().test_case); }
  std::optional<Case> at(Index size) const { return resized(shrinker_.steps().back().test_case, size); }

  std::optional<Case> resized(const Case& test_case, Index rank) const {
    const std::optional<Index> size = allowed_.size_at(rank);
    return size ? with_extent(test_case, dim_, *size) : std::nullopt;
  }

  bool take(const std::vector<Index>& sizes) {
    Candidates candidates;
    for (const Index size : sizes) candidates.push_back(at(size));
    return shrinker_.take_smaller(candidates);
  }

  bool fails_at(Index size) {
    const std::optional<Case> test_case = at(size);
    return test_case && prober_.probe(*test_case).answer == Answer::fails;
  }

  // Bisects downwards in steps of `period` times a power of two. Such steps keep the size's remainder by any
  // tile that divides them.
  void descend(Index period) {
    for (Index step = period * floor_power((extent() - 1) / period); step >= period; step /= 2) {
      if (step < extent()) take({extent() - step});
    }
  }

  bool repeats_at_a_power_of_two() {
    for (Index period = 2; period <= kLongestPeriod; period *= 2) {
      if (fails_at(extent() + period) && fails_at(extent() + 2 * period)) return true;
    }
    return false;
  }

  // Tries the sizes just below the current one. The distance to one that fails suggests a period to descend
  // by; if that does not settle it, the failures are scattered and are bisected by windows.
  void follow_neighbours() {
    for (bool is_first = true;; is_first = false) {
      const Index start = extent();
      auto reach = static_cast<Index>(prober_.scan_budget() / 16 / prober_.cost(shrinker_.best()));
      if (reach < kLongestPeriod && is_sparse() && !repeats_at_a_power_of_two()) reach = kLongestPeriod;
      std::vector<Index> sizes;
      for (Index size = start - 1; size >= std::max<Index>(1, start - std::min(reach, 4 * kLongestPeriod));
           --size)
        sizes.push_back(size);
      if (!take(sizes)) return;
      const Index distance = std::max<Index>(start - extent(), 1);
      descend(distance);
      if (!is_first) bisect_by_windows(std::max<Index>(4 * distance, kAlwaysTriedUpTo));
    }
  }

  void bisect_by_windows(Index width) {
    for (Index low = 0; extent() - low > 2 * width;) {
      std::vector<Index> sizes(static_cast<std::size_t>(width));
      std::iota(sizes.begin(), sizes.end(), std::midpoint(low, extent()));
      if (!take(sizes)) low = sizes.back();
    }
  }

  // Removes slices from the start or the middle of the dim, since the values that cause the failure may lie
  // anywhere along it.
  void cut_out_slices() {
    const auto has_structure = [&] {
      const Case best = shrinker_.best();
      return std::ranges::any_of(inputs_of(shrinker_.op(), best), [&](int operand) {
        const std::vector<std::string>& axes = shrinker_.op().schema().operands[operand].axes;
        return !is_constant(best.operands[operand]) && std::ranges::count(axes, best.dims[dim_].name) > 0;
      });
    };
    const auto length = [&] { return shrinker_.steps().back().test_case.dims[dim_].value; };
    for (Index count = floor_power(length() - 1); count >= 1 && count * kAlwaysTriedUpTo >= length();
         count /= 2) {
      for (Index first = 0;
           first + count < length() && allowed_.allows(length() - count) && has_structure();) {
        const Case best = shrinker_.best();
        Case edited = best;
        edited.dims[dim_].value -= count;
        std::vector<Gap> gaps(best.dims.size());
        gaps[dim_] = {first, count};
        if (!shrinker_.take_smaller({fitted(best, edited, gaps)})) first += count;
      }
    }
  }

  Shrinker& shrinker_;
  Prober& prober_;
  std::size_t dim_;
  const AllowedSizes& allowed_;
};

// Crops the case to the row, column and so on of its worst element: along all axes at once, and then along
// each.
void crop_to_the_worst_element(Shrinker& shrinker) {
  const OpSchema& schema = shrinker.op().schema();
  const auto output = std::ranges::find(schema.operands, shrinker.violation().operand, &OperandSpec::name);
  if (output == schema.operands.end() || shrinker.violation().stage) return;
  const auto crop = [&](std::size_t first_axis, std::size_t last_axis, bool from_the_start) {
    const std::optional<WorstElement> worst = shrinker.violation().worst;
    if (!worst) return;
    const Case best = shrinker.best();
    Case edited = best;
    std::vector<Gap> gaps(best.dims.size());
    for (std::size_t axis = first_axis; axis < last_axis; ++axis) {
      const auto dim = std::ranges::find(edited.dims, output->axes[axis], &Setting<Index>::name);
      if (dim == edited.dims.end()) continue;
      const Index at = worst->at[static_cast<int>(axis)];
      dim->value = from_the_start ? at + 1 : 1;
      if (!from_the_start) gaps[dim - edited.dims.begin()].count = at;
    }
    shrinker.take_smaller({fitted(best, edited, gaps)});
  };
  crop(0, output->axes.size(), false);
  for (const bool from_the_start : {false, true}) {
    for (std::size_t axis = 0; axis < output->axes.size(); ++axis) crop(axis, axis + 1, from_the_start);
  }
}

Candidates with_smaller_short_dims(const Shrinker& shrinker) {
  const Case best = shrinker.best();
  std::vector<std::size_t> dims = shortest_first(best);
  dims.pop_back();
  Candidates candidates;
  for (Index size = 1; !dims.empty() && size < best.dims[dims.back()].value; size *= 2) {
    candidates.push_back(shrinker.edited([&](Case& test_case) {
      for (const std::size_t dim : dims)
        test_case.dims[dim].value = std::min(test_case.dims[dim].value, size);
    }));
    for (const std::size_t dim : dims) {
      if (size < best.dims[dim].value && dim != dims.back())
        candidates.push_back(with_extent(best, dim, size));
    }
    if (dims.size() > 1 && size < best.dims[dims[dims.size() - 2]].value)
      candidates.push_back(with_extent(best, dims.back(), size));
  }
  std::erase(candidates, std::nullopt);
  std::ranges::stable_sort(candidates, {},
                           [](const std::optional<Case>& test_case) { return size_of(*test_case); });
  return candidates;
}

}  // namespace

std::vector<Index> sizes_just_above(Index extent) {
  return {extent + 1, extent + 2, extent + 3, extent + 13, (extent + extent / 8) / 64 * 64 + 64};
}

bool take_at_another_length(Shrinker& shrinker, const Candidates& candidates) {
  const Case best = shrinker.best();
  if (std::ranges::none_of(candidates, &std::optional<Case>::has_value)) return false;
  const std::size_t dim = shortest_first(best).back();
  DimSearch search(shrinker, dim);
  if (!search.is_sparse()) return false;
  const Index length = best.dims[dim].value;
  const Index first_length = shrinker.steps().front().test_case.dims[dim].value;
  for (const std::optional<Case>& base : candidates) {
    if (!base) continue;
    // If the candidate runs on other kernels altogether, no length will bring the failure back.
    const Outcome& outcome = shrinker.prober().probe(*base).outcome;
    if (outcome.status != Status::judged || !shrinker.prober().failure().shares_kernels(outcome)) continue;
    const double room = (size_of(best).first - 1) / size_of(*base).first * static_cast<double>(length);
    const Index longest =
        std::max(length, static_cast<Index>(std::min(
                             room, static_cast<double>(std::min(first_length, kMostGrowth * length)))));
    const Index last_rank = shrinker.harness().limits().sizes(dim).rank_of(longest);
    if (search.scan_residues(*base, last_rank, 1.0 / 2, false)) return true;
  }
  return false;
}

void jump_to_small_dims(Shrinker& shrinker) {
  shrinker.take_smaller({shrinker.edited([](Case& test_case) {
    for (auto& dim : test_case.dims) dim.value = std::min<Index>(dim.value, 1);
  })});
  shrinker.take_smaller(with_smaller_short_dims(shrinker));
  crop_to_the_worst_element(shrinker);
  for (const std::size_t dim : shortest_first(shrinker.best())) DimSearch(shrinker, dim).jump();
}

void shrink_dims(Shrinker& shrinker) {
  // A dim is searched again only if another has changed since.
  std::vector<std::size_t> settled_at(shrinker.best().dims.size(), 0);
  const auto is_settled = [&](std::size_t steps) { return steps == shrinker.steps().size(); };
  while (!std::ranges::all_of(settled_at, is_settled)) {
    crop_to_the_worst_element(shrinker);
    for (const std::size_t dim : shortest_first(shrinker.best())) {
      if (is_settled(settled_at[dim])) continue;
      DimSearch(shrinker, dim).shrink();
      settled_at[dim] = shrinker.steps().size();
    }
    take_at_another_length(shrinker, with_smaller_short_dims(shrinker));
  }
}

}  // namespace ulpfuzz
