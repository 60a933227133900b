#include "fuzz/search/giants.hpp"

#include <utility>

#include "check/residency.hpp"
#include "core/error.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/values.hpp"
#include "kernels/runtime/resident_arena.hpp"
#include "reference/op/tiling.hpp"

namespace ulpfuzz {
namespace {

constexpr int kGiantAttempts = 48;
constexpr int kDenseCandidates = 8;
constexpr Index kLongSumOfAGiant = Index{1} << 16;
constexpr double kModelCores = 16;

// Over billions of elements, the judge is this much faster than the model of a small case.
constexpr double kPaceOfGiants = 2;

// The time to allocate and free a giant's memory.
constexpr double kLeastGiantSeconds = 0.1;

constexpr double kSparsePart = 0.25;

// A dense giant may begin before its time is earned, or a search of a few minutes would end without one.
constexpr double kSecondsOfAdvance = 30;

// The most of the remaining time for dense giants that one may take. A larger one could never start in time.
constexpr double kLargestShareOfOneGiant = 0.75;

// Draws the offset, in elements, that an operand must reach past: 2^31 or 2^32 elements or bytes.
Index draw_boundary(DType dtype, bool furthest, Random& random) {
  if (furthest) return Index{1} << 32;
  return (Index{1} << random.between(31, 32)) / (random.chance(0.6) ? 1 : size_of(dtype));
}

// Pushes the slices of one operand apart, until the last of them lie past the boundary.
bool spread_operand(const Harness& harness, bool plain, Random& random, Case& test_case) {
  const int operand = random.small_between(0, harness.op().operand_count() - 1);
  Layout& layout = test_case.operands[operand].layout;
  const Index span = harness.op().geometry(test_case, operand).span();
  if (harness.op().access(test_case, operand) == Access::absent || span == 0) return false;
  Index& distance = layout.*random.pick({&Layout::pad, &Layout::pad, &Layout::gap, &Layout::step});
  ++distance;
  const Index growth = harness.op().geometry(test_case, operand).span() - span;
  --distance;
  if (growth == 0) return false;
  const Index boundary = draw_boundary(test_case.operands[operand].dtype, plain, random);
  // By whole lines of memory, which keeps every slice's alignment.
  distance += aligned(ceil_div(boundary + random.between(0, boundary / 8), growth));
  return true;
}

// Lengthens one dim, until the last slices of an operand lie past the boundary.
bool lengthen_dim(const Harness& harness, bool plain, Random& random, Case& test_case) {
  const Op& op = harness.op();
  const auto dim = static_cast<std::size_t>(random.between(0, std::ssize(test_case.dims) - 1));
  const DimSpec& spec = op.schema().dims[dim];
  if (spec.usual_largest > 0 || harness.limits().is_tied(dim) ||
      (spec.role != DimRole::row && (plain || random.chance(0.6))))
    return false;
  const Index boundary = draw_boundary(test_case.operands.front().dtype, plain, random);
  test_case.dims[dim].value = 1;
  Index slice = 0;
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    if (op.access(test_case, operand) != Access::absent && op.axis_along(operand, dim))
      slice = std::max(slice, element_count(op.geometry(test_case, operand).stored().shape));
  }
  if (slice == 0) return false;
  const Index extent = ceil_div(boundary, slice);
  const Index beyond = draw_extent(random, 1, std::max<Index>(extent / 256, 1));
  harness.limits().set_extent(test_case, dim, harness.limits().sizes(dim).nearest_above(extent + beyond));
  repair_case(harness, test_case);
  return true;
}

// A wrong index shows only if the values differ from place to place.
void draw_telling_values(const Harness& harness, Random& random, Case& test_case) {
  const Case usual = harness.default_case();
  for (std::size_t i = 0; i < test_case.operands.size(); ++i) {
    test_case.operands[i].overrides.clear();
    if (harness.op().schema().operands[i].content != Content::mask)
      test_case.operands[i].recipe = usual.operands[i].recipe;
  }
  if (harness.op().terms(test_case) > kLongSumOfAGiant) draw_values(harness.op(), random, test_case);
  harness.op().repair(test_case);
}

bool fits(const Harness& harness, const Case& test_case, const GiantLimits& limits) {
  harness.validate(test_case);
  const double host_bytes = Residency{}.host_bytes(harness, test_case);
  return is_giant(harness, test_case) && host_bytes <= limits.host_bytes &&
         ResidentArena::device_bytes(harness.placements(test_case)) + host_bytes / 2 <= limits.device_bytes &&
         giant_seconds(harness, test_case) <= limits.seconds && is_supported(harness, test_case);
}

}  // namespace

double giant_seconds(const Harness& harness, const Case& test_case) {
  const Op& op = harness.op();
  double cores = kModelCores;
  // One core takes each long sum, and only the rows of one tile are judged side by side.
  if (op.terms(test_case) > kLongSumOfAGiant) {
    const auto& dims = op.schema().dims;
    const auto row = std::ranges::find(dims, DimRole::row, &DimSpec::role);
    const Index rows = row != dims.end()
                           ? Tiling(op, test_case, Residency{}.tile_bytes).tile(0).test_case().dim(row->name)
                           : 1;
    cores = std::clamp(static_cast<double>(rows), 1.0, kModelCores);
  }
  return kLeastGiantSeconds + harness.cost(test_case) * 1e-9 / kPaceOfGiants / cores;
}

std::optional<Case> draw_giant(const Harness& harness, Giant kind, bool plain, const GiantLimits& limits,
                               Random& random) {
  std::optional<Case> cheapest;
  int candidates = kind == Giant::sparse ? 1 : plain ? kDenseCandidates : 2;
  for (int attempt = 0; attempt < kGiantAttempts && candidates > 0; ++attempt) {
    const SizeClass size = random.pick({SizeClass::tiny, SizeClass::small, SizeClass::medium});
    if (!has_cases(harness, size)) continue;
    Case test_case = plain ? draw_ordinary_case(harness, size, random) : draw_case(harness, size, random);
    try {
      if (!(kind == Giant::sparse ? spread_operand : lengthen_dim)(harness, plain, random, test_case))
        continue;
      draw_telling_values(harness, random, test_case);
      if (!fits(harness, test_case, limits)) continue;
    } catch (const InputError&) {
      continue;
    }
    if (!cheapest || harness.cost(test_case) < harness.cost(*cheapest)) cheapest = std::move(test_case);
    --candidates;
  }
  return cheapest;
}

GiantSchedule::GiantSchedule(std::vector<const Harness*> harnesses, const Settings& settings,
                             const GiantLimits& limits, std::uint64_t seed)
    : harnesses_(std::move(harnesses)),
      settings_(settings),
      limits_(limits),
      random_(hash_text("giants", seed)) {
  std::erase_if(harnesses_, [](const Harness* harness) {
    return harness->target().device != DeviceKind::gpu || harness->pipeline() != nullptr;
  });
  for (Index last = std::ssize(harnesses_) - 1; last > 0; --last)
    std::swap(harnesses_[last], harnesses_[random_.between(0, last)]);
  allowance_of(Giant::dense).spent = settings.spent;
}

double GiantSchedule::earned(Giant kind, double elapsed) const {
  if (kind == Giant::sparse) return settings_.share * kSparsePart * elapsed;
  const double advance = settings_.length < HUGE_VAL ? kSecondsOfAdvance : 0;
  return settings_.share * (1 - kSparsePart) *
         std::min(settings_.length, settings_.elapsed + elapsed + advance);
}

void GiantSchedule::draw_next(Giant kind) {
  Allowance& allowance = allowance_of(kind);
  const Harness& harness = *harnesses_[allowance.turns % harnesses_.size()];
  const bool is_first_round = allowance.turns++ < harnesses_.size();
  GiantLimits limits = limits_;
  if (kind == Giant::dense)
    limits.seconds =
        std::min(limits.seconds,
                 kLargestShareOfOneGiant * (earned(kind, HUGE_VAL) - allowance.spent) / settings_.slowness);
  std::optional<Case> test_case = draw_giant(harness, kind, is_first_round, limits, random_);
  if (!test_case && is_first_round) test_case = draw_giant(harness, kind, false, limits, random_);
  if (!test_case) {
    allowance.spent += kLeastGiantSeconds;  // or a search of targets that take none would do nothing but draw
    return;
  }
  allowance.price = giant_seconds(harness, *test_case) * (kind == Giant::dense ? settings_.slowness : 1);
  allowance.next = {&harness, std::move(*test_case), kind};
}

std::optional<GiantSchedule::Turn> GiantSchedule::take_turn(
    double elapsed, const std::function<bool(const Harness&)>& rests) {
  if (harnesses_.empty() || settings_.share == 0) return std::nullopt;
  for (const Giant kind : {Giant::sparse, Giant::dense}) {
    Allowance& allowance = allowance_of(kind);
    const double balance = earned(kind, elapsed) - allowance.spent;
    // A target gets its cheap, sparse giant before its first dense one.
    const bool is_due = kind == Giant::sparse ||
                        allowance_of(Giant::sparse).turns > std::min(allowance.turns, harnesses_.size() - 1);
    if (!allowance.next && balance >= kLeastGiantSeconds && is_due) draw_next(kind);
    if (!allowance.next || allowance.price > balance ||
        settings_.elapsed + elapsed + allowance.price > settings_.length)
      continue;
    if (Turn turn = *std::exchange(allowance.next, {}); !rests(*turn.harness)) return turn;
  }
  return std::nullopt;
}

}  // namespace ulpfuzz
