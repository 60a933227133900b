#include "minimize/case_edits.hpp"

#include <map>

#include "core/arrays/user_array.hpp"
#include "core/fill.hpp"
#include "core/recipe_catalog.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kMostOverrides = 64;
constexpr Index kMostElementsReadForAList = Index{1} << 22;

// The smallest block at the start of a tensor that holds its first positions.
Axes leading_block(Axes shape, Index positions) {
  Index inner = element_count(shape);
  for (int axis = 0; axis < shape.rank() && inner > positions; ++axis) {
    inner /= shape[axis];
    shape[axis] = ceil_div(positions, inner);
  }
  return shape;
}

// Gives the value of any of an input's first `positions` elements, without generating the whole tensor.
class Elements {
 public:
  Elements(const Operand& operand, std::uint64_t seed, const Axes& shape, Index positions)
      : operand_(operand), shape_(shape), plan_(plan_fill(operand, seed, lay_out(shape, {}))) {
    for (const Override& entry : operand.overrides)
      overrides_[position_of(shape, stored(entry.at))] = entry.value;
    if (!operand.file) return;
    block_ = lay_out(unbroadcast_shape(leading_block(shape, positions), operand.layout), {});
    bytes_.resize(static_cast<std::size_t>(block_.span() * size_of(operand.dtype)));
    UserArray(*operand.file, operand.name).read(operand.file->origin, {operand.dtype, block_, bytes_.data()});
  }

  double at(const Axes& coordinates) const {
    const Axes place = stored(coordinates);
    const Index position = position_of(shape_, place);
    if (const auto found = overrides_.find(position); found != overrides_.end()) return found->second;
    if (!operand_.literal.empty()) return operand_.literal[position];
    if (operand_.file)
      return decode(operand_.dtype, load_bits(operand_.dtype, bytes_.data(), block_.offset_of(place)));
    const Site site = plan_.locate(position, plan_.rank).site;
    return decode(operand_.dtype, element_bits(operand_.recipe, operand_.dtype, plan_.key, site));
  }

 private:
  Axes stored(Axes coordinates) const {
    for (int axis = 0; axis < coordinates.rank(); ++axis) {
      if (operand_.layout.broadcasts(axis)) coordinates[axis] = 0;
    }
    return coordinates;
  }

  const Operand& operand_;
  Axes shape_;
  FillPlan plan_;
  std::map<Index, double> overrides_;
  Geometry block_;  // of what has been read from a file
  std::vector<std::byte> bytes_;
};

void move_overrides(Operand& operand, const Axes& shape, const std::vector<Gap>& gaps) {
  std::vector<Override> kept;
  for (Override entry : operand.overrides) {
    bool stays = entry.at.rank() == shape.rank();
    for (int axis = 0; stays && axis < shape.rank(); ++axis) {
      const auto [first, count] = gaps[axis];
      if (entry.at[axis] >= first) {
        stays = entry.at[axis] >= first + count;
        entry.at[axis] -= count;
      }
      stays = stays && entry.at[axis] < shape[axis];
    }
    if (stays) kept.push_back(entry);
  }
  operand.overrides = std::move(kept);
}

// For values from a file: a cut at the start of an axis just moves the block that is read. Returns false for
// any other cut, or if the file has no such block.
bool move_block(Operand& operand, const Axes& to, const std::vector<Gap>& gaps) {
  Box block{operand.file->origin, unbroadcast_shape(to, operand.layout)};
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (gaps[axis].count == 0 || operand.layout.broadcasts(axis)) continue;
    if (gaps[axis].first > 0) return false;
    block.first[axis] += gaps[axis].count;
  }
  if (!UserArray(*operand.file, operand.name).holds(block)) return false;
  operand.file->origin = block.first;
  return true;
}

// Carries an operand's values over to a new shape, repeating them if it grows. Returns false if that needs a
// list that is too long.
bool move_values(Operand& operand, std::uint64_t seed, const Axes& from, unsigned was_broadcast,
                 const Axes& to, const std::vector<Gap>& gaps) {
  const bool shifts = std::ranges::any_of(gaps, [](Gap gap) { return gap.count > 0; });
  if (operand.file ? move_block(operand, to, gaps)
                   : operand.literal.empty() && (!shifts || operand.recipe.kind == RecipeKind::constant)) {
    move_overrides(operand, to, gaps);
    return true;
  }
  if (operand.file) {
    if (element_count(from) > kMostElementsReadForAList) return false;
    operand.layout.broadcast = was_broadcast;
  } else if (!shifts && from == to) {
    return true;
  }
  if (element_count(to) > std::max(kLongestList, std::ssize(operand.literal)) || element_count(from) == 0)
    return false;
  const Elements elements(operand, seed, from, element_count(from));
  std::vector<double> values;
  for (Index position = 0; position < element_count(to); ++position) {
    Axes at = coordinates_at(to, position);
    for (int axis = 0; axis < at.rank(); ++axis)
      at[axis] = (at[axis] + (at[axis] >= gaps[axis].first ? gaps[axis].count : 0)) % from[axis];
    values.push_back(elements.at(at));
  }
  operand.layout.broadcast = 0;
  set_values(operand, to, std::move(values));
  return true;
}

// A label is an index into its dim, so it moves when that dim is cut. A negative label that equals an
// attribute, such as an index to ignore, stays as it is.
void move_labels(Operand& operand, const Case& test_case, Index classes, Gap gap) {
  const auto moved = [&](double label) {
    if (std::ranges::count(test_case.attributes, label, &Setting<double>::value) > 0 && label < 0)
      return label;
    if (label >= static_cast<double>(gap.first + gap.count)) label -= static_cast<double>(gap.count);
    return std::clamp(label, 0.0, static_cast<double>(std::max<Index>(classes - 1, 0)));
  };
  for (double& label : operand.literal) label = moved(label);
  for (Override& entry : operand.overrides) entry.value = moved(entry.value);
  if (operand.recipe.kind == RecipeKind::constant) set_value(operand.recipe, moved(value_of(operand.recipe)));
}

// Offsets keep their places among the tokens that are left. Their only edit is to join sequences.
Operand moved_offsets(Operand original, const Operand& wanted, Index total, Gap gap) {
  original.dtype = wanted.dtype;
  if (!wanted.literal.empty() && wanted.literal.size() < original.literal.size())
    original.literal = wanted.literal;
  for (double& offset : original.literal) {
    const auto place = static_cast<Index>(offset);
    offset = static_cast<double>(std::min(place - std::clamp<Index>(place - gap.first, 0, gap.count), total));
  }
  original.literal.back() = static_cast<double>(total);
  return original;
}

// Unlike ==, it takes a NaN to equal itself, and -0 to differ from 0.
bool same_case(const Case& left, const Case& right) {
  const auto same_bits = [](double one, double other) {
    return std::bit_cast<std::uint64_t>(one) == std::bit_cast<std::uint64_t>(other);
  };
  const auto same_operand = [&](const Operand& one, const Operand& other) {
    return one.omitted == other.omitted && one.dtype == other.dtype && one.layout == other.layout &&
           one.recipe == other.recipe && one.file == other.file && one.memory_of == other.memory_of &&
           std::ranges::equal(one.literal, other.literal, same_bits) &&
           std::ranges::equal(one.overrides, other.overrides, [&](const Override& a, const Override& b) {
             return a.at == b.at && same_bits(a.value, b.value);
           });
  };
  return left.dims == right.dims && left.axes == right.axes && left.attributes == right.attributes &&
         left.options == right.options && left.seed == right.seed &&
         std::ranges::equal(left.operands, right.operands, same_operand);
}

}  // namespace

std::optional<Case> fitted(const Case& original, Case edited, const std::vector<Gap>& gaps) {
  const Harness& harness = harness_for(edited.target);
  const Op& op = harness.op();
  const auto gap_in = [&](const std::string& dim) {
    const auto found = std::ranges::find(edited.dims, dim, &Setting<Index>::name);
    return gaps.empty() || found == edited.dims.end() ? Gap{} : gaps[found - edited.dims.begin()];
  };
  try {
    harness.limits().snap_dims(edited);
    const std::vector<Operand> wanted = edited.operands;
    op.repair(edited);
    for (int index = 0; index < op.operand_count(); ++index) {
      const OperandSpec& spec = op.schema().operands[index];
      Operand& operand = edited.operands[index];
      if (!is_read(op.access(edited, index))) {
        operand.literal.clear();
        operand.overrides.clear();
        operand.file.reset();
        continue;
      }
      if (spec.holds_offsets) {
        if (!original.operands[index].omitted) {
          operand = moved_offsets(original.operands[index], wanted[index], edited.dim(spec.label_dim),
                                  gap_in(spec.label_dim));
        }
        continue;
      }
      std::vector<Gap> by_axis;
      for (const std::string& axis : spec.axes) by_axis.push_back(gap_in(axis));
      if (!move_values(operand, edited.seed, op.geometry(original, index).shape,
                       original.operands[index].layout.broadcast, op.geometry(edited, index).shape, by_axis))
        return std::nullopt;
      if (spec.content != Content::labels) continue;
      // Labels from a file must become a list before they can be renumbered.
      const Axes shape = op.geometry(edited, index).shape;
      if (const Index count = element_count(shape);
          operand.file && count <= kLongestList &&
          edited.dim(spec.label_dim) != original.dim(spec.label_dim) && operand.layout.broadcast == 0)
        set_values(operand, shape, values_of(edited, index, count));
      move_labels(operand, edited, edited.dim(spec.label_dim), gap_in(spec.label_dim));
    }
    harness.validate(edited);
  } catch (const InputError&) {
    return std::nullopt;
  }
  return edited;
}

std::optional<Case> with_edit(const Case& test_case, const std::function<void(Case&)>& edit) {
  Case edited = test_case;
  edit(edited);
  std::optional<Case> result = fitted(test_case, std::move(edited));
  return result && same_case(*result, test_case) ? std::nullopt : result;
}

std::optional<Case> with_extent(const Case& test_case, std::size_t dim, Index extent) {
  Case edited = test_case;
  harness_for(test_case.target).limits().set_extent(edited, dim, extent);
  return fitted(test_case, std::move(edited));
}

std::vector<double> values_of(const Case& test_case, int operand, Index count) {
  const Axes shape = harness_for(test_case.target).op().geometry(test_case, operand).shape;
  if (count == 0) return {};
  const Elements elements(test_case.operands[operand], test_case.seed, shape, count);
  std::vector<double> values;
  for (Index position = 0; position < count; ++position)
    values.push_back(elements.at(coordinates_at(shape, position)));
  return values;
}

Index element_count(const Case& test_case, int operand) {
  return element_count(harness_for(test_case.target).op().geometry(test_case, operand).shape);
}

void set_recipe(Operand& operand, const char* name) {
  operand.literal.clear();
  operand.overrides.clear();
  operand.file.reset();
  operand.recipe = recipe_named(name);
}

void set_constant(Operand& operand, double value) {
  set_recipe(operand, "constant");
  set_value(operand.recipe, value);
}

bool is_constant(const Operand& operand) {
  return operand.recipe.kind == RecipeKind::constant && operand.literal.empty() && operand.overrides.empty();
}

void set_values(Operand& operand, const Axes& shape, std::vector<double> values) {
  std::map<std::uint64_t, Index> counts;
  for (const double value : values) ++counts[std::bit_cast<std::uint64_t>(value)];
  if (counts.empty()) return set_constant(operand, 1);
  const auto [common, count] =
      *std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; });
  set_constant(operand, std::bit_cast<double>(common));
  if (std::ssize(values) - count > std::min(kMostOverrides, std::ssize(values) / 4)) {
    operand.recipe = {};
    operand.literal = std::move(values);
    return;
  }
  for (Index position = 0; position < std::ssize(values); ++position) {
    if (std::bit_cast<std::uint64_t>(values[position]) != common)
      operand.overrides.push_back({coordinates_at(shape, position), values[position]});
  }
}

std::vector<int> inputs_of(const Op& op, const Case& test_case) {
  std::vector<int> inputs;
  for (int index = 0; index < op.operand_count(); ++index) {
    if (is_read(op.access(test_case, index))) inputs.push_back(index);
  }
  return inputs;
}

std::pair<double, Index> size_of(const Case& test_case) {
  std::pair<double, Index> size{1, 0};
  for (const auto& dim : test_case.dims) {
    size.first *= static_cast<double>(std::max<Index>(dim.value, 1));
    size.second += dim.value;
  }
  return size;
}

}  // namespace ulpfuzz
