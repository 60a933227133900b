#include "fuzz/search/generator.hpp"

#include "fuzz/check/limits.hpp"
#include "fuzz/search/values.hpp"

namespace ulpfuzz {
namespace {

constexpr int kDrawAttempts = 200;
constexpr int kAttemptsPerOptions = 25;  // or an algorithm with strict rules would hardly be tried
constexpr int kMutationAttempts = 12;

// Independent draws would seldom be ordinary in every field at once, yet that is what frameworks send,
// and where libraries keep their most intricate kernels.
constexpr double kOrdinaryShare = 0.4;

// Libraries keep their fastest kernels for sizes that are multiples of a vector.
Index draw_multiple(Random& random) { return random.pick<Index>({1, 1, 1, 1, 1, 2, 4, 8, 16, 16}); }

// Models pad their sequences to whole tiles, and kernels skip their bounds checks for those.
Index draw_ordinary_multiple(const Op& op, Random& random) {
  return has_masked_scores(op) ? random.pick<Index>({8, 32, 64, 64}) : 8;
}

Order draw_order(Random& random) {
  return random.pick({Order::row, Order::row, Order::col, Order::col, Order::channels_last});
}

Layout draw_layout(const Subject& subject, int operand, Index multiple, bool irregular, Random& random) {
  const OperandSpec& spec = subject.op().schema().operands[operand];
  const auto rank = static_cast<int>(spec.axes.size());
  Layout layout;
  // Each feature is kept only if the target takes it.
  const auto maybe = [&](double probability, auto change) {
    Layout changed = layout;
    if (!random.chance(probability)) return;
    change(changed);
    if (subject.target().takes(changed)) layout = changed;
  };
  maybe(rank >= 2 ? 1 : 0, [&](Layout& next) {
    do {
      next.order = draw_order(random);
    } while (next.order == Order::channels_last && rank < 4);
  });
  if (!irregular) return layout;
  maybe(rank >= 2 ? 0.35 : 0, [&](Layout& next) { next.pad = multiple * random.log_between(1, 9); });
  maybe(rank >= 3 ? 0.15 : 0, [&](Layout& next) { next.gap = multiple * random.log_between(1, 9); });
  maybe(0.2, [&](Layout& next) { next.step = random.between(2, 3); });
  maybe(0.3, [&](Layout& next) { next.offset = random.pick<Index>({1, 1, 2, 3, 4, 8, 16}); });
  maybe(spec.access == Access::input ? 0.15 : 0,
        [&](Layout& next) { next.broadcast = 1U << random.between(0, rank - 1); });
  return layout;
}

void draw_layouts(const Subject& subject, Index multiple, bool ordinary, Random& random, Case& item) {
  const bool plain = random.chance(0.15);
  const bool irregular = !ordinary && random.chance(0.65);
  // A network keeps all its images in one format.
  const bool one_format = random.chance(ordinary ? 0.9 : 0.3);
  const Layout format{.order = random.pick({Order::row, Order::channels_last})};
  for (int operand = 0; operand < subject.op().operand_count(); ++operand) {
    Layout& layout = item.operands[operand].layout;
    layout = plain ? Layout{} : draw_layout(subject, operand, multiple, irregular, random);
    if (one_format && subject.op().schema().operands[operand].axes.size() == 4 &&
        subject.target().takes(format))
      layout.order = format.order;
  }
}

void draw_attribute(const AttributeSpec& spec, Random& random, Case& item) {
  // A flag, which has one other value, is as often on as off.
  const bool changes = !spec.samples.empty() && random.chance(spec.samples.size() == 1 ? 0.6 : 0.35);
  item.attribute(spec.name) = changes ? random.pick(spec.samples) : spec.fallback;
}

std::string draw_option(const OptionSpec& spec, Random& random) {
  if (random.chance(0.45)) return spec.spell(spec.fallback);
  if (!spec.choices.empty()) return random.pick(spec.choices);
  if (random.chance(0.2)) return spec.spell(spec.low);
  return spec.spell(spec.low + draw_extent(random, 1, spec.high - spec.low + 1) - 1);
}

// An ordinary case has its defaults, but for one option or none. Likewise for attributes.
void draw_options(const Subject& subject, bool ordinary, Random& random, Case& item) {
  const Index free = random.between(0, std::ssize(item.options));
  for (Index i = 0; i < std::ssize(item.options); ++i) {
    const OptionSpec& spec = subject.target().options[i];
    item.options[i].value = i == free || !ordinary ? draw_option(spec, random) : spec.spell(spec.fallback);
  }
}

void draw_settings(const OpSchema& op, bool ordinary, Random& random, Case& item) {
  const Index free = random.between(0, std::ssize(op.attributes));
  for (Index i = 0; i < std::ssize(op.attributes); ++i) {
    item.attributes[i].value = op.attributes[i].fallback;
    if (i == free || !ordinary) draw_attribute(op.attributes[i], random, item);
  }
  const bool omits = random.chance(0.25);
  for (std::size_t i = 0; i < item.operands.size(); ++i) {
    const OperandSpec& spec = op.operands[i];
    item.operands[i].omitted =
        spec.optional && (omits || spec.content == Content::mask) && random.chance(0.5);
  }
}

void draw_seed(Random& random, Case& item) { item.seed = random.bits() >> 32; }

void forget_given_values(Case& item) {
  for (Operand& operand : item.operands) {
    operand.literal.clear();
    operand.file.reset();
    operand.overrides.clear();
  }
}

void draw_overrides(const Subject& subject, Random& random, Case& item) {
  draw_edge_value(subject.op(), random, item);
  draw_ignored_labels(subject.op(), subject.limits(), random, item);
}

void change_one_field(const Subject& subject, SizeClass size, Random& random, Case& item) {
  const Op& op = subject.op();
  const int operand = random.small_between(0, op.operand_count() - 1);
  switch (random.between(0, 11)) {
    case 0: return draw_shape(subject, size, draw_multiple(random), random, item);
    case 1: return draw_values(op, random, item);
    case 2:
    case 3: return draw_operand_values(op, operand, random, item);
    case 4:
      item.operands[operand].layout = draw_layout(subject, operand, draw_multiple(random), true, random);
      return;
    case 5: set_dtypes(item, random.pick(subject.signatures())); return draw_values(op, random, item);
    case 6:
      if (!item.attributes.empty()) draw_attribute(random.pick(op.schema().attributes), random, item);
      return;
    case 7:
      if (!item.options.empty()) {
        const Index option = random.between(0, std::ssize(item.options) - 1);
        item.options[option].value = draw_option(subject.target().options[option], random);
      }
      return;
    default: return nudge_shape(subject, random, item);
  }
}

bool is_valid(const Subject& subject, const Case& item) {
  try {
    subject.validate(item);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

Case draw_any_case(const Subject& subject, SizeClass size, bool only_ordinary, Random& random) {
  Case item = subject.default_case();
  // The dtypes stay through the attempts, or those with strict rules would hardly be tried.
  set_dtypes(item, random.pick(subject.signatures()));
  draw_seed(random, item);
  subject.op().complete(item);
  Case fallback = item;
  for (int attempt = 0; attempt < kDrawAttempts; ++attempt) {
    const bool ordinary = only_ordinary || random.chance(kOrdinaryShare);
    const Index multiple = only_ordinary || (ordinary && random.chance(0.7))
                               ? draw_ordinary_multiple(subject.op(), random)
                               : draw_multiple(random);
    // Among a pipeline's many options, some are usually at odds with the dtype, which no shape mends.
    if (attempt % kAttemptsPerOptions == 0 || subject.pipeline() != nullptr)
      draw_options(subject, ordinary, random, item);
    draw_settings(subject.op().schema(), ordinary, random, item);
    subject.limits().snap_settings(item);
    draw_layouts(subject, multiple, ordinary, random, item);
    for (Operand& operand : item.operands) {
      if (only_ordinary) operand.layout = {};
    }
    draw_shape(subject, size, multiple, random, item);
    fit_shape(subject, size, multiple, random, item);
    if (!is_valid(subject, item)) continue;
    fallback = item;
    if (is_supported(subject, item)) break;
  }
  draw_values(subject.op(), random, fallback);
  subject.op().repair(fallback);
  draw_overrides(subject, random, fallback);
  return fallback;
}

}  // namespace

bool is_supported(const Subject& subject, const Case& item) {
  try {
    return !subject.refusal(item);
  } catch (const std::runtime_error&) {
    return true;
  }
}

Case draw_case(const Subject& subject, SizeClass size, Random& random) {
  return draw_any_case(subject, size, false, random);
}

Case draw_ordinary_case(const Subject& subject, SizeClass size, Random& random) {
  return draw_any_case(subject, size, true, random);
}

Case mutate_case(const Subject& subject, const Case& parent, SizeClass size, Random& random) {
  for (int attempt = 0; attempt < kMutationAttempts; ++attempt) {
    Case item = parent;
    forget_given_values(item);
    draw_seed(random, item);
    for (Index changes = random.between(1, 3); changes > 0; --changes)
      change_one_field(subject, size, random, item);
    repair_case(subject, item);
    if (!is_valid(subject, item)) continue;
    if (subject.cost(item) > cost_limit(size, subject))
      fit_shape(subject, size, draw_multiple(random), random, item);
    if (!is_valid(subject, item) || !is_supported(subject, item)) continue;
    draw_overrides(subject, random, item);
    return item;
  }
  return draw_case(subject, size, random);
}

Case with_new_values(const Subject& subject, Case parent, Random& random) {
  forget_given_values(parent);
  draw_seed(random, parent);
  draw_values(subject.op(), random, parent);
  draw_overrides(subject, random, parent);
  return parent;
}

}  // namespace ulpfuzz
