#include "fuzz/search/generator.hpp"

#include "check/limits/limits.hpp"
#include "fuzz/search/fields.hpp"
#include "fuzz/search/values.hpp"

namespace ulpfuzz {
namespace {

constexpr int kDrawAttempts = 200;
constexpr int kAttemptsPerOptions = 25;  // or an algorithm with strict rules would hardly be tried

// Independent draws would seldom be ordinary in every field at once, yet that is what frameworks send,
// and where libraries keep their most intricate kernels.
constexpr double kOrdinaryShare = 0.4;

// Models pad their sequences to whole tiles, and kernels skip their bounds checks for those.
Index draw_ordinary_multiple(const Op& op, Random& random) {
  return has_masked_scores(op) ? random.pick<Index>({8, 32, 64, 64}) : 8;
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

void draw_ordinary_settings(const Subject& subject, Random& random, Case& item) {
  draw_options(subject, true, random, item);
  draw_settings(subject.op().schema(), true, random, item);
  subject.limits().snap_settings(item);
  draw_layouts(subject, 1, true, random, item);
}

bool is_valid(const Subject& subject, const Case& item) {
  try {
    subject.validate(item);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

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

}  // namespace ulpfuzz
