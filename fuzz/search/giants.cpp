#include "fuzz/search/giants.hpp"

#include "check/limits/limits.hpp"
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

// To get and to free the memory.
constexpr double kLeastGiantSeconds = 0.1;

constexpr double kSparsePart = 0.25;

// A dense giant may begin before its time is earned, or a search of a few minutes would end without one.
constexpr double kSecondsOfAdvance = 30;

// Of what a search will yet earn. A larger giant could begin only when it was too late to end.
constexpr double kLargestBite = 0.75;

// In elements of this operand.
Index draw_boundary(DType dtype, bool furthest, Random& random) {
  if (furthest) return Index{1} << 32;
  return (Index{1} << random.between(31, 32)) / (random.chance(0.6) ? 1 : size_of(dtype));
}

// Pushes the slices of one operand apart, until the last of them lie past the boundary.
bool spread_operand(const Subject& subject, bool plain, Random& random, Case& item) {
  const int operand = random.small_between(0, subject.op().operand_count() - 1);
  Layout& layout = item.operands[operand].layout;
  const Index span = subject.op().geometry(item, operand).span();
  if (subject.op().access(item, operand) == Access::absent || span == 0) return false;
  Index& distance = layout.*random.pick({&Layout::pad, &Layout::pad, &Layout::gap, &Layout::step});
  ++distance;
  const Index growth = subject.op().geometry(item, operand).span() - span;
  --distance;
  if (growth == 0) return false;
  const Index boundary = draw_boundary(item.operands[operand].dtype, plain, random);
  // By whole lines of memory, which keeps every slice's alignment.
  distance += aligned(ceil_div(boundary + random.between(0, boundary / 8), growth));
  return true;
}

// Lengthens one dim, until the last slices of an operand lie past the boundary.
bool lengthen_dim(const Subject& subject, bool plain, Random& random, Case& item) {
  const Op& op = subject.op();
  const auto dim = static_cast<std::size_t>(random.between(0, std::ssize(item.dims) - 1));
  const DimSpec& spec = op.schema().dims[dim];
  if (spec.usual_largest > 0 || subject.limits().is_tied(dim) ||
      (spec.role != DimRole::row && (plain || random.chance(0.6))))
    return false;
  const Index boundary = draw_boundary(item.operands.front().dtype, plain, random);
  item.dims[dim].value = 1;
  Index slice = 0;
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    if (op.access(item, operand) != Access::absent && op.axis_along(operand, dim))
      slice = std::max(slice, element_count(op.geometry(item, operand).stored().shape));
  }
  if (slice == 0) return false;
  const Index extent = ceil_div(boundary, slice);
  const Index beyond = draw_extent(random, 1, std::max<Index>(extent / 256, 1));
  subject.limits().set_extent(item, dim, subject.limits().sizes(dim).nearest_above(extent + beyond));
  repair_case(subject, item);
  return true;
}

// A wrong index shows only if the values differ from place to place.
void draw_telling_values(const Subject& subject, Random& random, Case& item) {
  const Case usual = subject.default_case();
  for (std::size_t i = 0; i < item.operands.size(); ++i) {
    item.operands[i].overrides.clear();
    if (subject.op().schema().operands[i].content != Content::mask)
      item.operands[i].recipe = usual.operands[i].recipe;
  }
  if (subject.op().terms(item) > kLongSumOfAGiant) draw_values(subject.op(), random, item);
  subject.op().repair(item);
}

bool fits(const Subject& subject, const Case& item, const GiantLimits& limits) {
  subject.validate(item);
  const double host_bytes = Residency{}.host_bytes(subject, item);
  return is_giant(subject, item) && host_bytes <= limits.host_bytes &&
         ResidentArena::device_bytes(subject.placements(item)) + host_bytes / 2 <= limits.device_bytes &&
         giant_seconds(subject, item) <= limits.seconds && is_supported(subject, item);
}

}  // namespace

double giant_seconds(const Subject& subject, const Case& item) {
  const Op& op = subject.op();
  double cores = kModelCores;
  // One core takes each long sum, and only the rows of one tile are judged side by side.
  if (op.terms(item) > kLongSumOfAGiant) {
    const auto& dims = op.schema().dims;
    const auto row = std::ranges::find(dims, DimRole::row, &DimSpec::role);
    const Index rows =
        row != dims.end() ? Tiling(op, item, Residency{}.tile_bytes).tile(0).item().dim(row->name) : 1;
    cores = std::clamp(static_cast<double>(rows), 1.0, kModelCores);
  }
  return kLeastGiantSeconds + subject.cost(item) * 1e-9 / kPaceOfGiants / cores;
}

std::optional<Case> draw_giant(const Subject& subject, Giant kind, bool plain, const GiantLimits& limits,
                               Random& random) {
  std::optional<Case> cheapest;
  int candidates = kind == Giant::sparse ? 1 : plain ? kDenseCandidates : 2;
  for (int attempt = 0; attempt < kGiantAttempts && candidates > 0; ++attempt) {
    const SizeClass size = random.pick({SizeClass::tiny, SizeClass::small, SizeClass::medium});
    if (!has_cases(subject, size)) continue;
    Case item = plain ? draw_ordinary_case(subject, size, random) : draw_case(subject, size, random);
    try {
      if (!(kind == Giant::sparse ? spread_operand : lengthen_dim)(subject, plain, random, item)) continue;
      draw_telling_values(subject, random, item);
      if (!fits(subject, item, limits)) continue;
    } catch (const InputError&) {
      continue;
    }
    if (!cheapest || subject.cost(item) < subject.cost(*cheapest)) cheapest = std::move(item);
    --candidates;
  }
  return cheapest;
}

GiantSchedule::GiantSchedule(std::vector<const Subject*> subjects, const Settings& settings,
                             const GiantLimits& limits, std::uint64_t seed)
    : subjects_(std::move(subjects)),
      settings_(settings),
      limits_(limits),
      random_(hash_text("giants", seed)) {
  std::erase_if(subjects_, [](const Subject* subject) {
    return subject->target().device != DeviceKind::cuda || subject->pipeline() != nullptr;
  });
  for (Index last = std::ssize(subjects_) - 1; last > 0; --last)
    std::swap(subjects_[last], subjects_[random_.between(0, last)]);
  purse_of(Giant::dense).spent = settings.spent;
}

double GiantSchedule::earned(Giant kind, double elapsed) const {
  if (kind == Giant::sparse) return settings_.share * kSparsePart * elapsed;
  const double advance = settings_.length < HUGE_VAL ? kSecondsOfAdvance : 0;
  return settings_.share * (1 - kSparsePart) *
         std::min(settings_.length, settings_.elapsed + elapsed + advance);
}

void GiantSchedule::draw_next(Giant kind) {
  Purse& purse = purse_of(kind);
  const Subject& subject = *subjects_[purse.turns % subjects_.size()];
  const bool is_first_round = purse.turns++ < subjects_.size();
  GiantLimits limits = limits_;
  if (kind == Giant::dense)
    limits.seconds =
        std::min(limits.seconds, kLargestBite * (earned(kind, HUGE_VAL) - purse.spent) / settings_.slowness);
  std::optional<Case> item = draw_giant(subject, kind, is_first_round, limits, random_);
  if (!item && is_first_round) item = draw_giant(subject, kind, false, limits, random_);
  if (!item) {
    purse.spent += kLeastGiantSeconds;  // or a search of targets that take none would do nothing but draw
    return;
  }
  purse.price = giant_seconds(subject, *item) * (kind == Giant::dense ? settings_.slowness : 1);
  purse.next = {&subject, std::move(*item), kind};
}

std::optional<GiantSchedule::Turn> GiantSchedule::take_turn(
    double elapsed, const std::function<bool(const Subject&)>& rests) {
  if (subjects_.empty() || settings_.share == 0) return std::nullopt;
  for (const Giant kind : {Giant::sparse, Giant::dense}) {
    Purse& purse = purse_of(kind);
    const double balance = earned(kind, elapsed) - purse.spent;
    // A target's first giant is the cheap one.
    const bool is_due =
        kind == Giant::sparse || purse_of(Giant::sparse).turns > std::min(purse.turns, subjects_.size() - 1);
    if (!purse.next && balance >= kLeastGiantSeconds && is_due) draw_next(kind);
    if (!purse.next || purse.price > balance || settings_.elapsed + elapsed + purse.price > settings_.length)
      continue;
    if (Turn turn = *std::exchange(purse.next, {}); !rests(*turn.subject)) return turn;
  }
  return std::nullopt;
}

}  // namespace ulpfuzz
