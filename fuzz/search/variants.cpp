#include "fuzz/search/variants.hpp"

#include <bit>
#include <numeric>

#include "fuzz/search/fields.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/mutation.hpp"

namespace ulpfuzz {
namespace {

constexpr std::size_t kMostVariantsInAClass = 512;
constexpr int kChangeAttempts = 16;

// A change is free after this many children, if on average they compiled for less than a small case takes.
// For each so many, one more may run at a time, which bounds what a wrong guess costs.
constexpr Index kChildrenThatShowAChangeFree = 4;
constexpr double kFreeSeconds = 0.001;

// A change that seldom gives a child must not keep the others from being tried.
constexpr double kSecondsOfAMiss = 0.01;

constexpr double kValuesAloneShare = 0.15;
constexpr double kFirstCaseShare = 0.3;

// Triton compiles apart for a size of 1, and for multiples of this.
constexpr Index kSpecialisedMultiple = 16;
constexpr Index kLongestChangedDim = Index{1} << 24;

Index similar_extent(Index extent, Random& random) {
  if (extent <= 2) return extent;
  const auto power = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(extent)));
  const Index multiple = std::gcd(extent, kSpecialisedMultiple);
  const Index similar = ceil_div(random.between(power / 2 + 1, power), multiple) * multiple;
  return std::gcd(similar, kSpecialisedMultiple) == multiple ? similar : extent;
}

// False if the limits do not allow what was drawn.
bool apply_change(const Harness& harness, const Change& change, Random& random, Case& test_case) {
  const OpSchema& op = harness.op().schema();
  const std::size_t field = change.field;
  if (change.kind == Change::Kind::attribute) {
    draw_attribute(op.attributes[field], random, test_case);
  } else if (change.kind == Change::Kind::layout) {
    test_case.operands[field].layout =
        draw_layout(harness, static_cast<int>(field), draw_multiple(random), true, random);
  } else {
    const AllowedSizes& allowed = harness.limits().sizes(field);
    const Index usual = op.dims[field].usual_largest;
    const Index largest = std::min(allowed.largest(), usual > 0 ? usual : kLongestChangedDim);
    const Index extent = change.kind == Change::Kind::similar_size
                             ? similar_extent(test_case.dims[field].value, random)
                             : allowed.nearest_above(draw_extent(random, 1, largest));
    // A size of 1 has a kernel of its own, which would make every change of this dim seem to compile.
    if (!allowed.allows(extent) || (extent == 1) != (test_case.dims[field].value == 1)) return false;
    harness.limits().set_extent(test_case, field, extent);
  }
  return true;
}

}  // namespace

std::optional<Case> changed_case(const Harness& harness, const Case& parent,
                                 const std::optional<Change>& change, SizeClass size, Random& random) {
  const auto is_affordable = [&](const Case& test_case) {
    return harness.cost(test_case) <=
           cost_limit(size, harness) * (size == SizeClass::tall ? kTallOverdraft : 1);
  };
  const Case start = with_new_values(harness, parent, random);
  if (!change) return is_affordable(start) ? std::optional(start) : std::nullopt;
  for (int attempt = 0; attempt < kChangeAttempts; ++attempt) {
    Case test_case = start;
    if (!apply_change(harness, *change, random, test_case)) continue;
    repair_case(harness, test_case);
    if (test_case == start) continue;
    for (Operand& operand : test_case.operands) operand.overrides.clear();
    if (!is_valid(harness, test_case) || !is_affordable(test_case)) continue;
    if (change->kind == Change::Kind::any_size && classify(harness, test_case) != size) continue;
    test_case = with_new_values(harness, std::move(test_case), random);
    harness.op().repair(test_case);
    if (is_valid(harness, test_case) && is_supported(harness, test_case)) return test_case;
  }
  return std::nullopt;
}

bool Variants::Record::is_free() const {
  return children >= kChildrenThatShowAChangeFree && seconds <= kFreeSeconds * static_cast<double>(children);
}

Variants::Variants(const Harness& harness) {
  const OpSchema& op = harness.op().schema();
  const auto add_dims = [&](bool rows, Change::Kind kind) {
    for (std::size_t dim = 0; dim < op.dims.size(); ++dim) {
      if ((op.dims[dim].role == DimRole::row) == rows && harness.limits().leader_of(dim) == dim)
        records_.push_back({{kind, dim}});
    }
  };
  add_dims(true, Change::Kind::similar_size);
  for (std::size_t i = 0; i < op.attributes.size(); ++i) records_.push_back({{Change::Kind::attribute, i}});
  add_dims(true, Change::Kind::any_size);
  add_dims(false, Change::Kind::similar_size);
  add_dims(false, Change::Kind::any_size);
  for (std::size_t i = 0; i < op.operands.size(); ++i) records_.push_back({{Change::Kind::layout, i}});
}

void Variants::add(const Case& test_case, SizeClass size, Random& random) {
  std::vector<Variant>& variants = compiled_[static_cast<std::size_t>(size)];
  const auto kept = std::make_shared<const Case>(test_case);
  Variant& place = variants.size() < kMostVariantsInAClass ? variants.emplace_back()
                                                           : variants[random.bits() % variants.size()];
  place = {kept, kept};
}

bool Variants::empty() const { return std::ranges::all_of(compiled_, &std::vector<Variant>::empty); }

std::optional<Variants::Plan> Variants::plan(std::optional<std::size_t> number, SizeClass size,
                                             Random& random) {
  const auto own = static_cast<std::size_t>(size);
  std::vector<std::size_t> classes;
  // A dim of any size can make a case of this class from one of another.
  const bool crosses = number && records_[*number].change.kind == Change::Kind::any_size;
  for (std::size_t each = 0; each < compiled_.size(); ++each) {
    if (!compiled_[each].empty() && (crosses || each == own)) classes.push_back(each);
  }
  if (classes.empty()) return std::nullopt;
  const std::size_t from = random.pick(classes);
  const std::size_t place = random.bits() % compiled_[from].size();
  const Variant& variant = compiled_[from][place];
  Plan plan{random.chance(kFirstCaseShare) ? variant.first : variant.latest};
  if (from == own) plan.place = place;
  if (number) {
    plan.number = *number;
    plan.change = records_[*number].change;
    ++records_[*number].running;
  }
  return plan;
}

std::optional<Variants::Plan> Variants::plan_values(SizeClass size, Random& random) {
  return plan(std::nullopt, size, random);
}

std::optional<Variants::Plan> Variants::plan_free(SizeClass size, Random& random) {
  std::vector<std::size_t> numbers;
  for (std::size_t number = 0; number < records_.size(); ++number) {
    const Record& record = records_[number];
    if (record.is_free() && record.running < record.children / kChildrenThatShowAChangeFree &&
        (has(size) || record.change.kind == Change::Kind::any_size))
      numbers.push_back(number);
  }
  if (numbers.empty() || (has(size) && random.chance(kValuesAloneShare))) return plan_values(size, random);
  return plan(random.pick(numbers), size, random);
}

std::optional<Variants::Plan> Variants::plan_probe(SizeClass size, double most_seconds, Random& random) {
  const auto loss = [](const Record& each) {
    return each.seconds + kSecondsOfAMiss * static_cast<double>(each.misses);
  };
  std::optional<std::size_t> best;
  for (std::size_t number = 0; number < records_.size(); ++number) {
    const Record& record = records_[number];
    if (record.is_free() || record.seconds > most_seconds) continue;
    if (!best || loss(record) < loss(records_[*best])) best = number;
  }
  return best && has(size) ? plan(best, size, random) : std::nullopt;
}

void Variants::note_child(const Plan& plan, SizeClass size, const Case* judged, double seconds,
                          Random& random) {
  if (!plan.change) return;
  Record& record = records_[plan.number];
  --record.running;
  ++record.children;
  record.seconds += seconds;
  if (judged == nullptr) return;
  if (seconds > 0 || !has(size)) {
    add(*judged, size, random);
  } else if (plan.place) {
    compiled_[static_cast<std::size_t>(size)][*plan.place].latest = std::make_shared<const Case>(*judged);
  }
}

void Variants::note_no_child(const Plan& plan) {
  if (!plan.change) return;
  --records_[plan.number].running;
  ++records_[plan.number].misses;
}

}  // namespace ulpfuzz
