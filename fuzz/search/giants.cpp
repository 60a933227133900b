#include "fuzz/search/giants.hpp"

#include <utility>

#include "check/residency.hpp"
#include "core/error.hpp"
#include "core/names.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/masks.hpp"
#include "fuzz/search/model_sizes.hpp"
#include "fuzz/search/values.hpp"
#include "kernels/runtime/resident_arena.hpp"
#include "reference/op/tiling.hpp"

namespace ulpfuzz {
namespace {

constexpr int kGiantAttempts = 48;
constexpr int kDenseCandidates = 8;
constexpr int kRoundsForAMask = 4;  // few draws both have a mask and lengthen the batch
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

// No smaller giant can show what one past 2^32 elements does, so a search's first may take this many times
// the giants' share of its length. Dense giants that took under kSecondsOfAFailedGiant in all did not run.
constexpr double kOverdraftOfFirstGiant = 2.5;
constexpr double kSecondsOfAFailedGiant = 1;

// After this many plain giants with no verdict, a target gets other dense ones between them.
constexpr std::size_t kPlainGiantsOwed = 4;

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

// Libraries keep their fastest kernels, which save on the width of indices, for rows of whole vectors.
void draw_model_width(const Harness& harness, Random& random, Case& test_case) {
  constexpr Index kWholeVectors = 64;
  constexpr Index kWidest = 16384;
  constexpr std::size_t kCommonest = 6;
  const OpSchema& op = harness.op().schema();
  const auto spec = std::ranges::find(op.dims, op.operands[op.main_operand()].axes.back(), &DimSpec::name);
  if (spec == op.dims.end()) return;
  const std::size_t dim = harness.limits().leader_of(static_cast<std::size_t>(spec - op.dims.begin()));
  std::vector<Index> widths = model_sizes(harness, dim);
  std::erase_if(widths, [](Index width) { return width % kWholeVectors != 0 || width > kWidest; });
  widths.resize(std::min(widths.size(), kCommonest));
  if (!widths.empty()) harness.limits().set_extent(test_case, dim, random.pick(widths));
}

// A model's largest tensor is often its mask, which has the square of the sequence's length for each head.
// False if the case has none.
bool draw_long_mask(const Harness& harness, Random& random, Case& test_case) {
  const OpSchema& op = harness.op().schema();
  const auto spec = std::ranges::find(op.operands, Content::mask, &OperandSpec::content);
  if (spec == op.operands.end()) return false;
  Operand& mask = test_case.operand(spec->name);
  if (mask.omitted) return false;
  const Index length = random.pick<Index>({1024, 2048});
  for (const std::string& axis : std::span(spec->axes).last(2)) {
    const std::size_t dim = find_name("dim", axis, names_in(op.dims));
    harness.limits().set_extent(test_case, dim, harness.limits().sizes(dim).nearest_above(length));
  }
  mask.recipe = draw_mask(harness.op(), test_case, test_case.operand_number(spec->name), random);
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

// The cheapest of so many candidates. `shape` makes a giant of a small case, or else returns false.
std::optional<Case> cheapest_giant(const Harness& harness, bool plain, int candidates,
                                   const GiantLimits& limits, Random& random,
                                   const std::function<bool(Case&)>& shape) {
  std::optional<Case> cheapest;
  for (int attempt = 0; attempt < kGiantAttempts && candidates > 0; ++attempt) {
    const SizeClass size = random.pick({SizeClass::tiny, SizeClass::small, SizeClass::medium});
    if (!has_cases(harness, size)) continue;
    Case test_case = plain ? draw_ordinary_case(harness, size, random) : draw_case(harness, size, random);
    if (!ResidentArena::takes(test_case, harness.placements(test_case))) continue;
    try {
      if (!shape(test_case)) continue;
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

std::optional<Case> draw_plain_dense_giant(const Harness& harness, std::size_t number,
                                           const GiantLimits& limits, Random& random) {
  std::vector<Signature> signatures = harness.signatures();
  std::ranges::stable_sort(signatures, {}, [&](const Signature& each) {
    return size_of(each[harness.op().schema().main_operand()]);
  });
  if (number % 2 == 1 && has_masked_scores(harness.op())) {
    const auto shape = [&](Case& test_case) {
      return draw_long_mask(harness, random, test_case) && lengthen_dim(harness, true, random, test_case);
    };
    for (int round = 0; round < kRoundsForAMask; ++round) {
      if (auto giant = cheapest_giant(harness, true, kDenseCandidates, limits, random, shape)) return giant;
    }
  }
  for (const bool has_model_width : {true, false}) {
    for (std::size_t later = 0; later < signatures.size(); ++later) {
      const auto shape = [&](Case& test_case) {
        set_dtypes(test_case, signatures[(number + later) % signatures.size()]);
        if (has_model_width) draw_model_width(harness, random, test_case);
        return lengthen_dim(harness, true, random, test_case);
      };
      if (auto giant = cheapest_giant(harness, true, kDenseCandidates, limits, random, shape)) return giant;
    }
  }
  return std::nullopt;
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
  return kLeastGiantSeconds +
         harness.cost(test_case) * 1e-9 / kPaceOfGiants / cores / screen_speed_up(harness, test_case);
}

std::optional<Case> draw_giant(const Harness& harness, Giant kind, bool plain, const GiantLimits& limits,
                               Random& random, std::size_t number) {
  const bool is_sparse = kind == Giant::sparse;
  if (plain && !is_sparse) return draw_plain_dense_giant(harness, number, limits, random);
  return cheapest_giant(harness, plain, is_sparse ? 1 : 2, limits, random, [&](Case& test_case) {
    return (is_sparse ? spread_operand : lengthen_dim)(harness, plain, random, test_case);
  });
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

void GiantSchedule::draw_next(Giant kind, double elapsed) {
  Allowance& allowance = allowance_of(kind);
  const Harness& harness = *harnesses_[allowance.turns % harnesses_.size()];
  const std::size_t round = allowance.turns++ / harnesses_.size();
  const bool is_dense = kind == Giant::dense;
  PlainGiants& earlier = plain_giants_[&harness];
  const bool is_owed = !earlier.has_judged && earlier.drawn < kPlainGiantsOwed;
  bool plain = is_dense ? is_owed || round % 2 == 0 : round == 0;
  allowance.is_advanced =
      is_dense && is_owed && allowance.spent < kSecondsOfAFailedGiant && settings_.length < HUGE_VAL;
  const auto draw = [&] {
    const double seconds =
        allowance.is_advanced
            ? std::min(kOverdraftOfFirstGiant * settings_.share * settings_.length,
                       kLargestShareOfOneGiant * (settings_.length - settings_.elapsed - elapsed))
            : kLargestShareOfOneGiant * (earned(kind, HUGE_VAL) - allowance.spent);
    GiantLimits limits = limits_;
    if (is_dense) limits.seconds = std::min(limits.seconds, seconds / settings_.slowness);
    return draw_giant(harness, kind, plain, limits, random_, earlier.drawn);
  };
  std::optional<Case> test_case = draw();
  if (is_dense && plain) ++earlier.drawn;
  if (!test_case && plain) {
    plain = allowance.is_advanced = false;
    test_case = draw();
  }
  if (!test_case) {
    allowance.spent += kLeastGiantSeconds;  // or a search of targets that take none would do nothing but draw
    return;
  }
  allowance.price = giant_seconds(harness, *test_case) * (is_dense ? settings_.slowness : 1);
  allowance.next = {&harness, std::move(*test_case), kind, plain};
}

void GiantSchedule::charge(const Turn& turn, double seconds, bool was_judged) {
  allowance_of(turn.kind).spent += seconds;
  if (turn.kind == Giant::dense && turn.plain && was_judged) plain_giants_[turn.harness].has_judged = true;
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
    if (!allowance.next && balance >= kLeastGiantSeconds && is_due) draw_next(kind, elapsed);
    if (!allowance.next || (allowance.price > balance && !allowance.is_advanced) ||
        settings_.elapsed + elapsed + allowance.price > settings_.length)
      continue;
    if (Turn turn = *std::exchange(allowance.next, {}); !rests(*turn.harness)) return turn;
  }
  return std::nullopt;
}

}  // namespace ulpfuzz
