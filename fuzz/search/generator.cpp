#include "fuzz/search/generator.hpp"

#include "fuzz/search/call_forms.hpp"
#include "fuzz/search/fields.hpp"
#include "fuzz/search/model_layouts.hpp"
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

void draw_layouts(const Harness& harness, Index multiple, bool ordinary, Random& random, Case& test_case) {
  const bool plain = random.chance(0.15);
  const bool irregular = !ordinary && random.chance(0.65);
  // A network keeps all its images in one format.
  const bool one_format = random.chance(ordinary ? 0.9 : 0.3);
  const Layout format{.order = random.pick({Order::row, Order::channels_last})};
  for (int operand = 0; operand < harness.op().operand_count(); ++operand) {
    Layout& layout = test_case.operands[operand].layout;
    layout = plain ? Layout{} : draw_layout(harness, operand, multiple, irregular, random);
    if (one_format && harness.op().schema().operands[operand].axes.size() == 4 &&
        harness.target().takes(format))
      layout.order = format.order;
  }
}

// An ordinary case has its defaults, but for one option or none. Likewise for attributes.
void draw_options(const Harness& harness, bool ordinary, Random& random, Case& test_case) {
  const Index free = random.between(0, std::ssize(test_case.options));
  for (Index i = 0; i < std::ssize(test_case.options); ++i) {
    const OptionSpec& spec = harness.target().options[i];
    test_case.options[i].value =
        i == free || !ordinary ? draw_option(spec, random) : spec.spell(spec.default_value);
  }
}

// Models use several at once, in cases that are otherwise ordinary.
void draw_opt_in_features(const OpSchema& op, Random& random, Case& test_case) {
  const double share = random.pick({0.0, 0.2, 0.4, 0.6});
  for (const AttributeSpec& spec : op.attributes) {
    if (spec.opt_in)
      test_case.attribute(spec.name) = random.chance(share) ? random.pick(spec.samples) : spec.default_value;
  }
  for (const OperandSpec& spec : op.operands) {
    if (spec.opt_in) test_case.operand(spec.name).omitted = !random.chance(share);
  }
}

void draw_settings(const OpSchema& op, bool ordinary, Random& random, Case& test_case) {
  const Index usual = std::ranges::count(op.attributes, false, &AttributeSpec::opt_in);
  const Index free = random.between(0, usual);
  for (Index i = 0; i < usual; ++i) {
    test_case.attributes[i].value = op.attributes[i].default_value;
    if (i == free || !ordinary) draw_attribute(op.attributes[i], random, test_case);
  }
  const bool omits = random.chance(0.25);
  for (std::size_t i = 0; i < test_case.operands.size(); ++i) {
    const OperandSpec& spec = op.operands[i];
    test_case.operands[i].omitted =
        spec.optional && (omits || spec.content == Content::mask) && random.chance(0.5);
  }
  if (usual < std::ssize(op.attributes)) draw_opt_in_features(op, random, test_case);
}

// The case is left as it is if the target refuses the change, or it costs too much for its class.
void try_change(const Harness& harness, SizeClass size, std::string_view name,
                void (*change)(const Harness&, Random&, Case&), Case& test_case) {
  Random random(hash_text(name, test_case.seed));
  Case changed = test_case;
  change(harness, random, changed);
  if (changed != test_case && is_valid(harness, changed) && is_supported(harness, changed) &&
      harness.cost(changed) <= std::max(harness.cost(test_case), cost_limit(size, harness)))
    test_case = std::move(changed);
}

Case draw_any_case(const Harness& harness, SizeClass size, bool only_ordinary, Random& random) {
  Case test_case = harness.default_case();
  // The dtypes stay through the attempts, or those with strict rules would hardly be tried.
  set_dtypes(test_case, random.pick(harness.signatures()));
  draw_seed(random, test_case);
  harness.op().complete(test_case);
  Case last_valid = test_case;
  for (int attempt = 0; attempt < kDrawAttempts; ++attempt) {
    const bool ordinary = only_ordinary || random.chance(kOrdinaryShare);
    const Index multiple = only_ordinary || (ordinary && random.chance(0.7))
                               ? draw_ordinary_multiple(harness.op(), random)
                               : draw_multiple(random);
    // A pipeline redraws its options every time: it has so many that some usually conflict with the dtype.
    if (attempt % kAttemptsPerOptions == 0 || harness.pipeline() != nullptr)
      draw_options(harness, ordinary, random, test_case);
    draw_settings(harness.op().schema(), ordinary, random, test_case);
    harness.limits().snap_settings(test_case);
    draw_layouts(harness, multiple, ordinary, random, test_case);
    for (Operand& operand : test_case.operands) {
      if (only_ordinary) operand.layout = {};
    }
    draw_shape(harness, size, multiple, random, test_case);
    fit_shape(harness, size, multiple, random, test_case);
    if (!is_valid(harness, test_case)) continue;
    last_valid = test_case;
    if (is_supported(harness, test_case)) break;
  }
  if (!only_ordinary) try_change(harness, size, "layouts", draw_model_layouts, last_valid);
  if (!only_ordinary && has_call_forms(harness))
    try_change(harness, size, "form", draw_call_form, last_valid);
  draw_values(harness.op(), random, last_valid);
  harness.op().repair(last_valid);
  draw_overrides(harness, random, last_valid);
  return last_valid;
}

}  // namespace

void draw_ordinary_settings(const Harness& harness, Random& random, Case& test_case) {
  draw_options(harness, true, random, test_case);
  draw_settings(harness.op().schema(), true, random, test_case);
  harness.limits().snap_settings(test_case);
  draw_layouts(harness, 1, true, random, test_case);
}

bool is_valid(const Harness& harness, const Case& test_case) {
  try {
    harness.validate(test_case);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

bool is_supported(const Harness& harness, const Case& test_case) {
  try {
    return !harness.refusal(test_case);
  } catch (const std::runtime_error&) {
    return true;
  }
}

Case draw_case(const Harness& harness, SizeClass size, Random& random) {
  return draw_any_case(harness, size, false, random);
}

Case draw_ordinary_case(const Harness& harness, SizeClass size, Random& random) {
  return draw_any_case(harness, size, true, random);
}

}  // namespace ulpfuzz
