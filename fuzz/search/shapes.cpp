#include "fuzz/search/shapes.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kGridLimit = 65535;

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

// In the order of SizeClass. A tall case keeps few of a GPU host's many cores busy, so there a small share
// of the modelled cost is already a large one of the time.
constexpr SizeRules kRules[kSizeClasses] = {
    {1, 20, 0, 0, {0.07, 2e6}, {0.07, 2e6}},       {1, 320, 0, 0, {0.16, 4e6}, {0.16, 4e6}},
    {1, 4200, 0, 0, {0.22, 40e6}, {0.16, 40e6}},   {1, 130, 1024, 1 << 18, {0.38, 40e6}, {0.30, 40e6}},
    {128, 8300, 0, 0, {0.09, 3e9}, {0.07, 0.3e9}}, {1, 33, 1 << 20, 1 << 24, {0.08, 2e9}, {0.24, 0.5e9}},
};

// A case aims at a cost from this fraction of its class's limit up, or most would sit at the limit.
constexpr double kCheapestAim = 1.0 / 32;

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

Index draw_tile(Random& random) { return Index{1} << random.between(2, 8); }

// Rows are what is usually many, but any dim can be.
std::size_t pick_long_dim(const Op& op, SizeClass size, Random& random) {
  std::vector<std::size_t> tickets;
  for (std::size_t i = 0; i < op.schema().dims.size(); ++i) {
    const DimRole role = op.schema().dims[i].role;
    const DimRole favoured = size == SizeClass::tall ? DimRole::row : DimRole::reduction;
    tickets.insert(tickets.end(), role == favoured ? 5 : 1, i);
  }
  return random.pick(tickets);
}

}  // namespace

double time_share(SizeClass size, DeviceKind device) { return allowance_of(size, device).share; }
double cost_limit(SizeClass size, DeviceKind device) { return allowance_of(size, device).cost; }

SizeClass classify(const Subject& subject, const Case& item) {
  std::vector<Index> extents{0, 0};
  for (const auto& dim : item.dims) extents.push_back(dim.value);
  std::ranges::sort(extents, std::greater<>{});
  const double cost = subject.cost(item);
  if (extents[0] >= rules_of(SizeClass::tall).shortest_long) return SizeClass::tall;
  for (const SizeClass size : {SizeClass::tiny, SizeClass::small, SizeClass::thin}) {
    const SizeRules& rules = rules_of(size);
    const bool fits = rules.longest == 0 ? extents[0] <= rules.largest
                                         : extents[0] >= rules.shortest_long && extents[1] <= rules.largest;
    if (fits && cost <= cost_limit(size, subject.target().device)) return size;
  }
  return cost <= cost_limit(SizeClass::medium, subject.target().device) ? SizeClass::medium
                                                                        : SizeClass::large;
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

void draw_shape(const Subject& subject, SizeClass size, Index multiple, Random& random, Case& item) {
  const SizeRules& rules = rules_of(size);
  const std::vector<DimSpec>& specs = subject.op().schema().dims;
  const std::size_t long_dim = rules.longest > 0 ? pick_long_dim(subject.op(), size, random) : specs.size();
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const bool usually_one = specs[i].fallback == 1;
    Index& extent = item.dims[i].value;
    if (i == long_dim) {
      extent = draw_extent(random, rules.shortest_long, rules.longest);
    } else if (usually_one && random.chance(0.65)) {
      extent = 1;
    } else {
      extent = draw_extent(random, usually_one ? 1 : rules.smallest, rules.largest);
    }
    if (!usually_one && (extent > 1 || random.chance(0.5))) extent = ceil_div(extent, multiple) * multiple;
    if (size == SizeClass::tiny && random.chance(0.01)) extent = 0;
  }
}

void nudge_shape(Random& random, Case& item) {
  Index& extent = item.dims[random.between(0, std::ssize(item.dims) - 1)].value;
  switch (random.between(0, 3)) {
    case 0: extent += random.pick<Index>({-1, 1}); break;
    case 1: extent += random.pick<Index>({-1, 1}) * draw_tile(random); break;
    case 2: extent = random.chance(0.5) ? extent * 2 : extent / 2; break;
    default: extent = draw_extent(random, extent / 4 + 1, extent * 4 + 4); break;
  }
  extent = std::clamp<Index>(extent, 1, rules_of(SizeClass::tall).longest);
}

void fit_shape(const Subject& subject, SizeClass size, Index multiple, Random& random, Case& item) {
  const bool has_long_dim = rules_of(size).longest > 0;
  const auto shrink_to = [&](double cost, Index smallest, bool spares_long_dim) {
    while (subject.cost(item) > cost) {
      const Index* longest = &std::ranges::max_element(item.dims, {}, &Setting<Index>::value)->value;
      std::vector<Index*> candidates;
      for (auto& dim : item.dims) {
        if (dim.value > smallest && !(spares_long_dim && &dim.value == longest))
          candidates.push_back(&dim.value);
      }
      if (candidates.empty()) return;
      Index& extent = *random.pick(candidates);
      extent =
          std::max(smallest, draw_extent(random, extent / 4 + 1, std::max(extent / 4 + 1, extent * 2 / 3)));
      if (extent > multiple) extent = extent / multiple * multiple;
    }
  };
  const double limit = cost_limit(size, subject.target().device);
  if (size == SizeClass::medium || size == SizeClass::thin) {
    shrink_to(limit * std::pow(kCheapestAim, random.fraction()), multiple, has_long_dim);
  }
  // What the class is about goes last: first the multiples, then the long dim.
  shrink_to(limit, 1, has_long_dim);
  shrink_to(limit, 1, false);
}

}  // namespace ulpfuzz
