#include "fuzz/search/fields.hpp"

#include "fuzz/search/shapes.hpp"
#include "fuzz/search/values.hpp"

namespace ulpfuzz {

// Libraries keep their fastest kernels for sizes that are multiples of a vector.
Index draw_multiple(Random& random) { return random.pick<Index>({1, 1, 1, 1, 1, 2, 4, 8, 16, 16}); }

Order draw_order(int rank, Random& random) {
  Order order{};
  do {
    order = random.pick({Order::row, Order::row, Order::col, Order::col, Order::channels_last});
  } while (order == Order::channels_last && rank < 4);
  return order;
}

Layout draw_layout(const Harness& harness, int operand, Index multiple, bool irregular, Random& random) {
  const OperandSpec& spec = harness.op().schema().operands[operand];
  const auto rank = static_cast<int>(spec.axes.size());
  Layout layout;
  // Each feature is kept only if the target takes it.
  const auto maybe = [&](double probability, auto change) {
    Layout changed = layout;
    if (!random.chance(probability)) return;
    change(changed);
    if (harness.target().takes(changed)) layout = changed;
  };
  maybe(rank >= 2 ? 1 : 0, [&](Layout& next) { next.order = draw_order(rank, random); });
  if (!irregular) return layout;
  maybe(rank >= 2 ? 0.35 : 0, [&](Layout& next) { next.pad = multiple * random.log_between(1, 9); });
  maybe(rank >= 3 ? 0.15 : 0, [&](Layout& next) { next.gap = multiple * random.log_between(1, 9); });
  maybe(0.2, [&](Layout& next) { next.step = random.between(2, 3); });
  maybe(0.3, [&](Layout& next) { next.offset = random.pick<Index>({1, 1, 2, 3, 4, 8, 16}); });
  maybe(spec.access == Access::input ? 0.15 : 0,
        [&](Layout& next) { next.broadcast = 1U << random.between(0, rank - 1); });
  return layout;
}

void draw_attribute(const AttributeSpec& spec, Random& random, Case& test_case) {
  // A flag, which has one other value, is as often on as off.
  const bool changes = !spec.samples.empty() && random.chance(spec.samples.size() == 1 ? 0.6 : 0.35);
  test_case.attribute(spec.name) = changes ? random.pick(spec.samples) : spec.default_value;
}

std::string draw_option(const OptionSpec& spec, Random& random) {
  if (random.chance(0.45)) return spec.spell(spec.default_value);
  if (!spec.choices.empty()) return random.pick(spec.choices);
  if (random.chance(0.2)) return spec.spell(spec.low);
  return spec.spell(spec.low + draw_extent(random, 1, spec.high - spec.low + 1) - 1);
}

void draw_seed(Random& random, Case& test_case) { test_case.seed = random.bits() >> 32; }

void draw_overrides(const Harness& harness, Random& random, Case& test_case) {
  draw_edge_value(harness.op(), random, test_case);
  draw_ignored_labels(harness.op(), harness.limits(), random, test_case);
}

}  // namespace ulpfuzz
