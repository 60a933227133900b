#include "fuzz/search/mutation.hpp"

#include "fuzz/search/call_forms.hpp"
#include "fuzz/search/fields.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/model_layouts.hpp"
#include "fuzz/search/values.hpp"

namespace ulpfuzz {
namespace {

constexpr int kMutationAttempts = 12;
constexpr double kNewFormShare = 0.15;

void forget_given_values(Case& test_case) {
  for (Operand& operand : test_case.operands) {
    operand.literal.clear();
    operand.file.reset();
    operand.overrides.clear();
  }
}

void change_one_field(const Harness& harness, SizeClass size, Random& random, Case& test_case) {
  const Op& op = harness.op();
  const int operand = random.small_between(0, op.operand_count() - 1);
  switch (random.between(0, 11)) {
    case 0: return draw_shape(harness, size, draw_multiple(random), random, test_case);
    case 1: return draw_values(op, random, test_case);
    case 2:
    case 3: return draw_operand_values(op, operand, random, test_case);
    case 4:
      test_case.operands[operand].layout = draw_layout(harness, operand, draw_multiple(random), true, random);
      if (test_case.seed % 2 == 0) share_layout(op, operand, test_case);
      return;
    case 5:
      set_dtypes(test_case, random.pick(harness.signatures()));
      return draw_values(op, random, test_case);
    case 6:
      if (!test_case.attributes.empty())
        draw_attribute(random.pick(op.schema().attributes), random, test_case);
      return;
    case 7:
      if (!test_case.options.empty()) {
        const Index option = random.between(0, std::ssize(test_case.options) - 1);
        test_case.options[option].value = draw_option(harness.target().options[option], random);
      }
      return;
    default: return nudge_shape(harness, random, test_case);
  }
}

void redraw_order(const Harness& harness, Index operand, Random& random, Case& test_case) {
  const auto rank = static_cast<int>(harness.op().schema().operands[operand].axes.size());
  Layout layout = test_case.operands[operand].layout;
  layout.order = draw_order(rank, random);
  if (rank >= 2 && harness.target().takes(layout)) test_case.operands[operand].layout = layout;
}

void redraw_call_field(const Harness& harness, Index field, Random& random, Case& test_case) {
  if (field < std::ssize(test_case.dims)) return rescale_dim(harness, field, random, test_case);
  field -= std::ssize(test_case.dims);
  if (field < std::ssize(test_case.attributes))
    return draw_attribute(harness.op().schema().attributes[field], random, test_case);
  field -= std::ssize(test_case.attributes);
  if (field < std::ssize(test_case.operands)) return redraw_order(harness, field, random, test_case);
  field -= std::ssize(test_case.operands);
  if (field == std::ssize(test_case.options)) return set_dtypes(test_case, random.pick(harness.signatures()));
  test_case.options[field].value = draw_option(harness.target().options[field], random);
}

// Repairs a mutated case and shrinks it to its class's cost. False if it is still invalid or unsupported.
bool settle(const Harness& harness, SizeClass size, Random& random, Case& test_case) {
  for (Operand& operand : test_case.operands)
    operand.layout.strides = {};  // they were for the parent's shape
  repair_case(harness, test_case);
  if (!is_valid(harness, test_case)) return false;
  if (harness.cost(test_case) > cost_limit(size, harness))
    fit_shape(harness, size, draw_multiple(random), random, test_case);
  return is_valid(harness, test_case) && is_supported(harness, test_case);
}

}  // namespace

Case mutate_case(const Harness& harness, const Case& parent, SizeClass size, Random& random) {
  for (int attempt = 0; attempt < kMutationAttempts; ++attempt) {
    Case test_case = parent;
    forget_given_values(test_case);
    draw_seed(random, test_case);
    for (Index changes = random.between(1, 3); changes > 0; --changes)
      change_one_field(harness, size, random, test_case);
    if (has_call_forms(harness) && random.chance(kNewFormShare)) draw_call_form(harness, random, test_case);
    if (!settle(harness, size, random, test_case)) continue;
    draw_overrides(harness, random, test_case);
    return test_case;
  }
  return draw_case(harness, size, random);
}

bool settle_and_draw_values(const Harness& harness, SizeClass size, Random& random, Case& test_case) {
  forget_given_values(test_case);
  if (!settle(harness, size, random, test_case)) return false;
  draw_values(harness.op(), random, test_case);
  harness.op().repair(test_case);
  draw_overrides(harness, random, test_case);
  return true;
}

Index count_call_fields(const Case& test_case) {
  return std::ssize(test_case.dims) + std::ssize(test_case.attributes) + std::ssize(test_case.operands) +
         std::ssize(test_case.options) + 1;
}

Case change_call_field(const Harness& harness, const Case& parent, Index field, SizeClass size,
                       Random& random) {
  Case start = parent;
  forget_given_values(start);
  for (int attempt = 0; attempt < kMutationAttempts; ++attempt) {
    Case test_case = start;
    redraw_call_field(harness, field, random, test_case);
    if (test_case == start) continue;
    draw_seed(random, test_case);
    if (settle_and_draw_values(harness, size, random, test_case)) return test_case;
  }
  return draw_case(harness, size, random);
}

Case with_new_values(const Harness& harness, Case parent, Random& random) {
  forget_given_values(parent);
  draw_seed(random, parent);
  draw_values(harness.op(), random, parent);
  harness.op().complete(parent);
  draw_overrides(harness, random, parent);
  return parent;
}

}  // namespace ulpfuzz
