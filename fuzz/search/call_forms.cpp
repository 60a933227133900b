#include "fuzz/search/call_forms.hpp"

#include "fuzz/search/model_layouts.hpp"
#include "fuzz/search/shapes.hpp"
#include "reference/op/real_axes.hpp"

namespace ulpfuzz {
namespace {

constexpr double kOwnAxesShare = 0.35;  // beside the share of rank 2 among the ranks
constexpr double kSeveralAxesShare = 0.3;
constexpr double kInnerAxisShare = 0.6;
constexpr double kAxisOfOneShare = 0.1;
constexpr double kInPlaceShare = 0.25;
constexpr double kBiasShare = 0.4;

template <class Item>
void shuffle_items(std::vector<Item>& items, Random& random) {
  for (Index last = 1; last < std::ssize(items); ++last)
    std::swap(items[last], items[random.between(0, last)]);
}

// So many sizes, whose product is at most `extent`, and over half of it.
std::vector<Index> draw_factors(Index extent, Index count, Random& random) {
  std::vector<Index> factors;
  for (Index left = count; left > 1; --left) {
    const double even = std::pow(static_cast<double>(extent), 1 / static_cast<double>(left));
    const Index largest = std::min<Index>(std::llround(2 * even), extent / 2);
    factors.push_back(largest < 2 || random.chance(kAxisOfOneShare) ? 1 : random.log_between(2, largest));
    extent /= factors.back();
  }
  if (count > 0) factors.push_back(extent);
  shuffle_items(factors, random);
  return factors;
}

// Frameworks keep most tensors contiguous, and images often channels-last, at any rank.
void draw_real_orders(const Harness& harness, Random& random, Case& test_case) {
  const auto rank = static_cast<int>(test_case.axes.size());
  if (rank < 3 || random.chance(0.2)) return;
  const Order order =
      random.pick({Order::row, Order::row, Order::channels_last, draw_any_order(rank, random)});
  for (int operand = 0; operand < harness.op().operand_count(); ++operand) {
    Layout layout = test_case.operands[operand].layout;
    layout.order = op_axes_of(harness.op(), test_case, operand).rank() == rank ? order : Order::row;
    if (harness.target().takes(layout)) test_case.operands[operand].layout = layout;
  }
}

void draw_axes(const Harness& harness, Random& random, Case& test_case) {
  const AxesLimits& limits = harness.limits().axes();
  test_case.axes.clear();
  if (std::ranges::count(limits.ranks, 2) > 0 && random.chance(kOwnAxesShare)) return;
  const Index rank = random.pick(limits.ranks);
  const Index of_columns = limits.several && random.chance(kSeveralAxesShare) ? random.between(1, rank) : 1;
  for (std::size_t dim = 0; dim < test_case.dims.size(); ++dim) {
    auto& [name, extent] = test_case.dims[dim];
    Index product = 1;
    for (const Index factor : draw_factors(extent, dim == 0 ? rank - of_columns : of_columns, random)) {
      test_case.axes.push_back({name, factor});
      product *= factor;
    }
    if (harness.limits().sizes(dim).allows(product)) extent = product;
  }
  test_case.axes = fitted_axes(test_case);
  if (limits.any_place && random.chance(kInnerAxisShare)) shuffle_items(test_case.axes, random);
  for (std::size_t i = 0; i < test_case.options.size(); ++i) {
    const OptionSpec& spec = harness.target().options[i];
    if (spec.name == limits.option) test_case.options[i].value = spec.spell(spec.default_value);
  }
  draw_real_orders(harness, random, test_case);
}

void draw_in_place(const Harness& harness, Random& random, Case& test_case) {
  for (Operand& operand : test_case.operands) operand.memory_of.clear();
  if (!random.chance(kInPlaceShare)) return;
  const auto& pairs = harness.limits().in_place();
  const auto& chosen = random.pick(pairs);
  for (const auto& pair : pairs) {
    if (pair == chosen || random.chance(0.5))
      test_case.operands[pair.first].memory_of = test_case.operands[pair.second].name;
  }
}

// One row for all, as a linear layer adds.
void draw_bias(const Op& op, Random& random, Case& test_case) {
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    const std::size_t rank = op.schema().operands[operand].axes.size();
    if (op.access(test_case, operand) == Access::in_place && rank > 1 && random.chance(kBiasShare))
      test_case.operands[operand].layout = {.broadcast = (1U << (rank - 1)) - 1};
  }
}

}  // namespace

bool has_call_forms(const Harness& harness) {
  const TargetLimits& limits = harness.target().limits;
  return !limits.axes.ranks.empty() || !limits.in_place.empty() || limits.broadcasts_updated;
}

void draw_call_form(const Harness& harness, Random& random, Case& test_case) {
  const TargetLimits& limits = harness.target().limits;
  if (!limits.axes.ranks.empty()) draw_axes(harness, random, test_case);
  if (!limits.in_place.empty()) draw_in_place(harness, random, test_case);
  if (limits.broadcasts_updated) draw_bias(harness.op(), random, test_case);
  repair_case(harness, test_case);
}

}  // namespace ulpfuzz
