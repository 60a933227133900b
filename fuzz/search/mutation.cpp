#include "fuzz/search/mutation.hpp"

#include "fuzz/search/fields.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/values.hpp"

namespace ulpfuzz {
namespace {

constexpr int kMutationAttempts = 12;

void forget_given_values(Case& item) {
  for (Operand& operand : item.operands) {
    operand.literal.clear();
    operand.file.reset();
    operand.overrides.clear();
  }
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

void redraw_order(const Subject& subject, Index operand, Random& random, Case& item) {
  const auto rank = static_cast<int>(subject.op().schema().operands[operand].axes.size());
  Layout layout = item.operands[operand].layout;
  layout.order = draw_order(rank, random);
  if (rank >= 2 && subject.target().takes(layout)) item.operands[operand].layout = layout;
}

void redraw_call_field(const Subject& subject, Index field, Random& random, Case& item) {
  if (field < std::ssize(item.dims)) return rescale_dim(subject, field, random, item);
  field -= std::ssize(item.dims);
  if (field < std::ssize(item.attributes))
    return draw_attribute(subject.op().schema().attributes[field], random, item);
  field -= std::ssize(item.attributes);
  if (field < std::ssize(item.operands)) return redraw_order(subject, field, random, item);
  field -= std::ssize(item.operands);
  if (field == std::ssize(item.options)) return set_dtypes(item, random.pick(subject.signatures()));
  item.options[field].value = draw_option(subject.target().options[field], random);
}

// False if that leaves no case to run.
bool settle(const Subject& subject, SizeClass size, Random& random, Case& item) {
  repair_case(subject, item);
  if (!is_valid(subject, item)) return false;
  if (subject.cost(item) > cost_limit(size, subject))
    fit_shape(subject, size, draw_multiple(random), random, item);
  return is_valid(subject, item) && is_supported(subject, item);
}

}  // namespace

Case mutate_case(const Subject& subject, const Case& parent, SizeClass size, Random& random) {
  for (int attempt = 0; attempt < kMutationAttempts; ++attempt) {
    Case item = parent;
    forget_given_values(item);
    draw_seed(random, item);
    for (Index changes = random.between(1, 3); changes > 0; --changes)
      change_one_field(subject, size, random, item);
    if (!settle(subject, size, random, item)) continue;
    draw_overrides(subject, random, item);
    return item;
  }
  return draw_case(subject, size, random);
}

Index count_call_fields(const Case& item) {
  return std::ssize(item.dims) + std::ssize(item.attributes) + std::ssize(item.operands) +
         std::ssize(item.options) + 1;
}

Case change_call_field(const Subject& subject, const Case& parent, Index field, SizeClass size,
                       Random& random) {
  Case start = parent;
  forget_given_values(start);
  for (int attempt = 0; attempt < kMutationAttempts; ++attempt) {
    Case item = start;
    redraw_call_field(subject, field, random, item);
    if (item == start) continue;
    draw_seed(random, item);
    if (!settle(subject, size, random, item)) continue;
    draw_values(subject.op(), random, item);
    subject.op().repair(item);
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
