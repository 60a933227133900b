#include "fuzz/search/shapes.hpp"

#include <numeric>

#include "check/limits/limits.hpp"
#include "core/error.hpp"
#include "fuzz/search/model_sizes.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kGridLimit = 65535;
constexpr Index kLargestTile = 256;
constexpr Index kWidestVector = 16;
constexpr double kModelHeadShare = 0.2;
constexpr double kOnesBesideALongSum = 5;  // times as often, since the longest keys are met in decoding

struct Allowance {
  double share;
  double cost;
};

struct SizeRules {
  Index smallest;  // of the ordinary dims
  Index largest;
  Index shortest_long;  // of the one long dim; 0 if there is none
  Index longest;
  Allowance gpu;
  Allowance cpu;
};

// In the order of SizeClass. On a GPU host, large and tall cases share a fifth of the lanes.
constexpr SizeRules kRules[kSizeClasses] = {
    {1, 20, 0, 0, {0.07, 2e6}, {0.07, 2e6}},       {1, 320, 0, 0, {0.16, 4e6}, {0.16, 4e6}},
    {1, 4200, 0, 0, {0.22, 40e6}, {0.16, 40e6}},   {1, 130, 1024, 1 << 18, {0.38, 40e6}, {0.30, 40e6}},
    {128, 8300, 0, 0, {0.09, 3e9}, {0.07, 0.3e9}}, {1, 33, 1 << 20, 1 << 24, {0.08, 2e9}, {0.24, 0.5e9}},
};

// A case aims at a cost from this fraction of its class's limit up, or most would sit at the limit.
constexpr double kCheapestAim = 1.0 / 32;

// Ten steps of a dozen tiny stages must fit, and one narrow step over millions of rows.
constexpr double kLeastPipelineCostOnGpu = 64e6;
constexpr double kLeastTallPipelineCost = 3e9;

const SizeRules& rules_of(SizeClass size) { return kRules[static_cast<int>(size)]; }

const Allowance& allowance_of(SizeClass size, DeviceKind device) {
  return device == DeviceKind::cpu ? rules_of(size).cpu : rules_of(size).gpu;
}

Index next_prime(Index from) {
  for (Index candidate = std::max<Index>(from, 2);; ++candidate) {
    Index divisor = 2;
    while (divisor * divisor <= candidate && candidate % divisor != 0) ++divisor;
    if (divisor * divisor > candidate) return candidate;
  }
}

Index draw_tile(Random& random) { return kLargestTile >> random.between(0, 6); }

// Picks the dim to make long, favouring rows or summed dims. Returns the number of dims if none can be long.
std::size_t pick_long_dim(const Harness& harness, SizeClass size, Random& random) {
  const Op& op = harness.op();
  std::vector<std::size_t> tickets;
  for (std::size_t i = 0; i < op.schema().dims.size(); ++i) {
    const DimRole role = op.schema().dims[i].role;
    const DimRole favoured = size == SizeClass::tall ? DimRole::row : DimRole::reduction;
    if (can_be_long(harness, i, size)) tickets.insert(tickets.end(), role == favoured ? 5 : 1, i);
  }
  return tickets.empty() ? op.schema().dims.size() : random.pick(tickets);
}

Index draw_long_extent(const SizeRules& rules, Random& random) {
  // The smaller of two draws: short cases are quick, so they must be frequent to get their share of the time.
  Index extent = draw_extent(random, rules.shortest_long, rules.longest);
  extent = std::min(extent, draw_extent(random, rules.shortest_long, rules.longest));
  // Few long cases can be afforded, and a size next to a multiple of the largest tile tests every tile.
  if (random.chance(0.3))
    extent = ceil_div(extent, kLargestTile) * kLargestTile + random.pick<Index>({-1, 1, 1});
  return std::clamp(extent, rules.shortest_long, rules.longest);
}

// A size that is out of range is drawn again, or most would pile up at the range's end.
Index draw_allowed(const AllowedSizes& allowed, Index extent, Random& random) {
  constexpr std::size_t kFewChoices = 4;
  if (!allowed.choices().empty() && allowed.choices().size() <= kFewChoices)
    return random.pick(allowed.choices());
  const Index low = std::max<Index>(allowed.smallest(), 1);
  if (extent > allowed.largest()) {
    extent = random.chance(0.25) ? allowed.largest() : draw_extent(random, low, allowed.largest());
  } else if (extent < allowed.smallest() && random.chance(0.75)) {
    extent = draw_extent(random, low, std::min(allowed.largest(), 2 * low));
  }
  return allowed.nearest_above(extent);
}

void keep_draw_to_limits(const Limits& limits, Random& random, Case& test_case) {
  for (std::size_t dim = 0; dim < test_case.dims.size(); ++dim) {
    if (limits.leader_of(dim) == dim)
      limits.set_extent(test_case, dim, draw_allowed(limits.sizes(dim), test_case.dims[dim].value, random));
  }
}

void move_dim(const Harness& harness, Index dim, Index extent, Case& test_case) {
  const Index largest = harness.op().schema().dims[dim].usual_largest;
  extent = std::clamp<Index>(extent, 1, largest > 0 ? largest : rules_of(SizeClass::tall).longest);
  // Round in the direction of the move, so that a small step reaches the next size that is allowed.
  const AllowedSizes& allowed = harness.limits().sizes(dim);
  extent = extent < test_case.dims[dim].value ? allowed.nearest_below(extent) : allowed.nearest_above(extent);
  harness.limits().set_extent(test_case, dim, extent > 0 ? extent : allowed.nearest_above(1));
}

// The cost of the case once the op has repaired it. Infinite if it is past the limits, as many dims can be.
double cost_of(const Harness& harness, Case test_case) {
  harness.op().repair(test_case);
  try {
    return harness.op().work(test_case) > kMostWork ? HUGE_VAL : harness.cost(test_case);
  } catch (const InputError&) {
    return HUGE_VAL;
  }
}

// An opt-in attribute may cost more than shrinking the dims can make up for, as a wide value or a large group
// does.
void drop_costly_features(const Harness& harness, SizeClass size, Case& test_case) {
  const std::vector<AttributeSpec>& specs = harness.op().schema().attributes;
  if (std::ranges::none_of(specs, &AttributeSpec::opt_in)) return;
  const Index shortest_long = rules_of(size).shortest_long;
  Case least = test_case;
  for (auto& [name, extent] : least.dims)
    extent = shortest_long > 0 && extent >= shortest_long ? shortest_long : std::min<Index>(extent, 2);
  for (std::size_t i = specs.size(); i-- > 0;) {
    if (!specs[i].opt_in) continue;
    const double cost = cost_of(harness, least);
    if (cost <= cost_limit(size, harness)) return;
    least.attributes[i].value = specs[i].default_value;
    if (cost_of(harness, least) < cost) test_case.attributes[i] = least.attributes[i];
  }
}

}  // namespace

double time_share(SizeClass size, DeviceKind device) { return allowance_of(size, device).share; }

double cost_limit(SizeClass size, const Harness& harness) {
  const double limit = allowance_of(size, harness.target().device).cost;
  if (harness.pipeline() == nullptr) return limit;
  if (runs_alone(size)) return std::max(2 * limit, size == SizeClass::tall ? kLeastTallPipelineCost : 0);
  return std::max(4 * limit, harness.target().device == DeviceKind::gpu ? kLeastPipelineCostOnGpu : 0);
}

bool can_be_long(const Harness& harness, std::size_t dim, SizeClass size) {
  return harness.op().schema().dims[dim].usual_largest == 0 && !harness.limits().is_tied(dim) &&
         harness.limits().sizes(dim).largest() >= rules_of(size).shortest_long;
}

bool has_cases(const Harness& harness, SizeClass size) {
  if (!harness.limits().limits_dims()) return true;
  const SizeRules& rules = rules_of(size);
  const auto cost_near = [&](Index extent, std::optional<std::size_t> long_dim = std::nullopt) {
    Case test_case = harness.default_case();
    for (auto& dim : test_case.dims) dim.value = extent;
    if (long_dim) test_case.dims[*long_dim].value = rules.shortest_long;
    harness.limits().snap_dims(test_case);
    return cost_of(harness, test_case);
  };
  if (size == SizeClass::large) return cost_near(rules.largest) > cost_limit(SizeClass::medium, harness);
  if (rules.longest == 0) return cost_near(1) <= cost_limit(size, harness);
  const double limit = cost_limit(size, harness) * (size == SizeClass::tall ? kTallOverdraft : 1);
  for (std::size_t dim = 0; dim < harness.op().schema().dims.size(); ++dim) {
    if (can_be_long(harness, dim, size) && cost_near(1, dim) <= limit) return true;
  }
  return false;
}

SizeClass classify(const Harness& harness, const Case& test_case) {
  std::vector<Index> extents{0, 0};
  for (const auto& dim : test_case.dims) extents.push_back(dim.value);
  std::ranges::sort(extents, std::greater<>{});
  const double cost = harness.cost(test_case);
  if (extents[0] >= rules_of(SizeClass::tall).shortest_long) return SizeClass::tall;
  for (const SizeClass size : {SizeClass::tiny, SizeClass::small, SizeClass::thin}) {
    const SizeRules& rules = rules_of(size);
    const bool fits = rules.longest == 0 ? extents[0] <= rules.largest
                                         : extents[0] >= rules.shortest_long && extents[1] <= rules.largest;
    if (fits && cost <= cost_limit(size, harness)) return size;
  }
  return cost <= cost_limit(SizeClass::medium, harness) ? SizeClass::medium : SizeClass::large;
}

Index draw_extent(Random& random, Index low, Index high) {
  const Index base = random.log_between(low, high);
  const Index tile = draw_tile(random);
  const Index power = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(base)))
                      << random.between(0, 1);
  Index extent = base;
  switch (random.between(0, 10)) {
    case 0: extent = power; break;
    case 1: extent = power + random.pick<Index>({-1, 1}); break;
    case 2: extent = ceil_div(base, tile) * tile; break;
    case 3:
    case 4: extent = base / tile * tile + random.pick<Index>({-1, 1, 2, 4, 8, tile / 2}); break;
    case 5: extent = next_prime(base); break;
    case 6: extent = kGridLimit * (power / (kGridLimit + 1)) + random.between(0, 1); break;
    default: break;
  }
  return extent >= low && extent <= high ? extent : base;
}

void draw_shape(const Harness& harness, SizeClass size, Index multiple, Random& random, Case& test_case) {
  const SizeRules& rules = rules_of(size);
  const std::vector<DimSpec>& specs = harness.op().schema().dims;
  const std::size_t long_dim = rules.longest > 0 ? pick_long_dim(harness, size, random) : specs.size();
  const bool has_long_sum = long_dim < specs.size() && specs[long_dim].role == DimRole::reduction;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const bool usually_one = specs[i].default_value == 1;
    Index& extent = test_case.dims[i].value;
    if (const Index largest = specs[i].usual_largest; largest > 0) {
      const bool usual = !specs[i].favourites.empty() && random.chance(0.5);
      extent =
          usual ? random.pick(specs[i].favourites) : draw_extent(random, 1, std::min(largest, rules.largest));
      if (is_head_size(harness.op().schema(), specs[i]) && size != SizeClass::tiny &&
          random.chance(kModelHeadShare))
        extent = draw_head_size(random);
      continue;
    }
    if (i == long_dim) {
      extent = draw_long_extent(rules, random);
      // A count of rows comes from the data, and is seldom round.
      if (specs[i].role == DimRole::row && random.chance(0.8)) continue;
    } else if (specs[i].share_of_ones > 0 &&
               random.chance(specs[i].share_of_ones * (has_long_sum ? kOnesBesideALongSum : 1))) {
      extent = 1;
      continue;
    } else if (usually_one && random.chance(0.65)) {
      extent = 1;
    } else {
      extent = draw_extent(random, usually_one ? 1 : rules.smallest, rules.largest);
    }
    if (!usually_one && (extent > 1 || random.chance(0.5))) extent = ceil_div(extent, multiple) * multiple;
    if (size == SizeClass::tiny && random.chance(0.01)) extent = 0;
  }
  keep_draw_to_limits(harness.limits(), random, test_case);
}

void nudge_shape(const Harness& harness, Random& random, Case& test_case) {
  const Index dim = random.between(0, std::ssize(test_case.dims) - 1);
  Index extent = test_case.dims[dim].value;
  switch (random.between(0, 3)) {
    case 0: extent += random.pick<Index>({-1, 1}); break;
    case 1: extent += random.pick<Index>({-1, 1}) * draw_tile(random); break;
    case 2: extent = random.chance(0.5) ? extent * 2 : extent / 2; break;
    default: extent = draw_extent(random, extent / 4 + 1, extent * 4 + 4); break;
  }
  move_dim(harness, dim, extent, test_case);
}

void rescale_dim(const Harness& harness, Index dim, Random& random, Case& test_case) {
  const Index extent = std::max<Index>(test_case.dims[dim].value, 1);
  const Index multiple = std::gcd(extent, kWidestVector);
  const Index steps = extent / multiple;
  move_dim(harness, dim, multiple * random.log_between(ceil_div(steps, 2), 2 * steps), test_case);
}

void fit_shape(const Harness& harness, SizeClass size, Index multiple, Random& random, Case& test_case) {
  const bool has_long_dim = rules_of(size).longest > 0;
  const Limits& limits = harness.limits();
  const auto shrink_to = [&](double cost, Index smallest, bool spares_long_dim, bool spares_usual) {
    while (cost_of(harness, test_case) > cost) {
      const Index* longest = &std::ranges::max_element(test_case.dims, {}, &Setting<Index>::value)->value;
      std::vector<std::size_t> candidates;
      for (std::size_t i = 0; i < test_case.dims.size(); ++i) {
        const Index& extent = test_case.dims[i].value;
        const bool spared = (spares_long_dim && &extent == longest) ||
                            (spares_usual && harness.op().schema().dims[i].usual_largest > 0);
        if (extent > limits.sizes(i).nearest_above(smallest) && !spared) candidates.push_back(i);
      }
      if (candidates.empty()) return;
      const std::size_t dim = random.pick(candidates);
      Index extent = test_case.dims[dim].value;
      extent =
          std::max(smallest, draw_extent(random, extent / 4 + 1, std::max(extent / 4 + 1, extent * 2 / 3)));
      if (extent > multiple) extent = extent / multiple * multiple;
      const AllowedSizes& allowed = limits.sizes(dim);
      limits.set_extent(test_case, dim,
                        std::max(allowed.nearest_below(extent), allowed.nearest_above(smallest)));
    }
  };
  drop_costly_features(harness, size, test_case);
  const double limit = cost_limit(size, harness);
  if (size == SizeClass::medium || has_long_dim) {
    const double aim = limit * std::pow(kCheapestAim, random.fraction());
    shrink_to(aim, size == SizeClass::tall ? 1 : multiple, has_long_dim, random.chance(0.7));
  }
  // Give up what defines the class last: first the multiples, then the usual sizes, then the long dim.
  shrink_to(limit, multiple, has_long_dim, random.chance(0.7));
  shrink_to(limit, 1, has_long_dim, true);
  shrink_to(limit, 1, has_long_dim, false);
  shrink_to(size == SizeClass::tall ? kTallOverdraft * limit : limit, 1, false, false);
  repair_case(harness, test_case);
}

void repair_case(const Harness& harness, Case& test_case) {
  harness.limits().snap_settings(test_case);
  harness.op().repair(test_case);
  // An op's repair knows nothing of the limits, and may have left them.
  harness.limits().snap_settings(test_case);
  harness.limits().snap_dims(test_case);
}

}  // namespace ulpfuzz
