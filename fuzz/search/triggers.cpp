#include "fuzz/search/triggers.hpp"

#include <functional>

#include "core/quantity.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/limited_values.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kAlignedBytes = 16;  // of the widest vector load
constexpr Index kAlignedSize = 8;

// The most blocks along a grid's y or z, and the most threads in a block.
constexpr Index kLaunchLimits[] = {65'535, 1024};

// Filling an empty dim or undoing a broadcast can make a cheap case huge.
constexpr double kMostGrowthInCost = 4;
constexpr double kCostAlwaysAffordable = 20e6;  // modelled nanoseconds

// Taking one trigger out can bring another in, as a narrower dtype can misalign an offset.
constexpr int kRoundsOfRemoval = 4;

// A case has the trigger if `remove` changes it.
struct Trigger {
  std::string name;
  std::function<void(Case&)> remove;

  bool is_in(const Case& test_case) const {
    Case changed = test_case;
    remove(changed);
    return changed != test_case;
  }
};

Index aligned_up(Index elements, DType dtype) {
  const Index vector = std::max<Index>(kAlignedBytes / size_of(dtype), 1);
  return ceil_div(elements, vector) * vector;
}

// These hold for any operand, since a kernel that trips on one operand's layout usually does on the others'.
void add_layout_triggers(std::vector<Trigger>& triggers) {
  const auto add = [&](const char* name, void (*change)(Layout&, DType)) {
    triggers.push_back({name, [change](Case& test_case) {
                          for (Operand& operand : test_case.operands) {
                            if (!operand.omitted) change(operand.layout, operand.dtype);
                          }
                        }});
  };
  add("a misaligned offset", [](Layout& it, DType dtype) { it.offset = aligned_up(it.offset, dtype); });
  add("misaligned padding", [](Layout& it, DType dtype) {
    it.pad = aligned_up(it.pad, dtype);
    it.plane_pad = aligned_up(it.plane_pad, dtype);
    it.gap = aligned_up(it.gap, dtype);
  });
  add("a broadcast operand", [](Layout& it, DType /*dtype*/) { it.broadcast = 0; });
  add("a step between elements", [](Layout& it, DType /*dtype*/) { it.step = 1; });
  add("an offset", [](Layout& it, DType /*dtype*/) { it.offset = 0; });
  add("padding", [](Layout& it, DType /*dtype*/) { it.pad = it.plane_pad = it.gap = 0; });
  add("a layout that is not row-major", [](Layout& it, DType /*dtype*/) { it = {.offset = it.offset}; });
}

// One trigger for each dim, named `before` DIM `after`.
void add_dim_triggers(const Harness& harness, const std::string& before, const std::string& after,
                      const std::function<Index(Index)>& resize, std::vector<Trigger>& triggers) {
  const std::vector<DimSpec>& dims = harness.op().schema().dims;
  for (std::size_t dim = 0; dim < dims.size(); ++dim) {
    std::string name = before;
    name.append(dims[dim].name).append(after);
    triggers.push_back({std::move(name), [&harness, dim, resize](Case& test_case) {
                          const Index size = test_case.dims[dim].value;
                          if (resize(size) != size) harness.limits().set_extent(test_case, dim, resize(size));
                        }});
  }
}

void add_setting_triggers(const Harness& harness, std::vector<Trigger>& triggers) {
  for (std::size_t i = 0; i < harness.target().options.size(); ++i) {
    const OptionSpec& spec = harness.target().options[i];
    const std::string usual = spec.spell(spec.default_value);
    if (spec.choices.empty())
      triggers.push_back(
          {"option " + spec.name + " changed", [=](Case& it) { it.options[i].value = usual; }});
    for (const std::string& choice : spec.choices) {
      triggers.push_back({"option " + spec.name + "=" + choice, [=](Case& it) {
                            if (it.options[i].value == choice) it.options[i].value = usual;
                          }});
    }
  }
  const OpSchema& op = harness.op().schema();
  for (std::size_t i = 0; i < op.attributes.size(); ++i) {
    triggers.push_back({"attribute " + op.attributes[i].name + " changed", [&harness, &op, i](Case& it) {
                          it.attributes[i].value = op.attributes[i].default_value;
                          harness.limits().snap_settings(it);
                        }});
  }
  for (std::size_t i = 0; i < op.operands.size(); ++i) {
    if (op.operands[i].optional)
      triggers.push_back({op.operands[i].name + " given", [i](Case& it) { it.operands[i].omitted = true; }});
  }
}

void add_dtype_triggers(const Harness& harness, std::vector<Trigger>& triggers) {
  const std::size_t main = harness.op().schema().main_operand();
  std::set<DType> dtypes;
  for (const Signature& signature : harness.signatures()) dtypes.insert(signature[main]);
  if (dtypes.size() < 2) return;
  for (const DType dtype : dtypes) {
    triggers.push_back({"dtype " + std::string(name_of(dtype)), [&harness, main, dtype](Case& it) {
                          // The seed moves on, so that a second removal does not undo the first.
                          while (it.operands[main].dtype == dtype)
                            set_dtypes(it, Random(++it.seed).pick(harness.signatures()));
                        }});
  }
}

// Those that few cases have come first.
std::vector<Trigger> triggers_of(const Harness& harness) {
  std::vector<Trigger> triggers;
  const auto add_dims = [&](const std::string& before, const std::string& after, const auto& resize) {
    add_dim_triggers(harness, before, after, resize, triggers);
  };
  add_dims("", "=0", [](Index size) { return size == 0 ? 2 : size; });
  triggers.push_back({"an output in place", [](Case& it) {
                        for (Operand& operand : it.operands) operand.memory_of.clear();
                      }});
  triggers.push_back({"axes other than the op's", [](Case& it) { it.axes.clear(); }});
  add_layout_triggers(triggers);
  add_setting_triggers(harness, triggers);
  triggers.push_back({"extreme values", [&harness](Case& it) {
                        keep_values_within({.only_ordinary = true}, harness.op(), it);
                      }});
  for (const Index limit : kLaunchLimits) {
    // The low bits stay, so that the tail of the last tile does.
    const auto period = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(limit - 1)));
    add_dims("", " over " + with_commas(limit),
             [=](Index size) { return size > limit ? period + size % period : size; });
  }
  add_dims("", "=1", [](Index size) { return size == 1 ? 2 : size; });
  add_dims("odd ", "", [](Index size) { return size == 1 ? 2 : size - size % 2; });
  add_dims("", " not a multiple of " + with_commas(kAlignedSize), [](Index size) {
    return size > 0 && size < kAlignedSize ? kAlignedSize : size - size % kAlignedSize;
  });
  add_dtype_triggers(harness, triggers);
  return triggers;
}

// Nothing if the case needs the trigger to be valid, within the limits and affordable.
std::optional<Case> removed_from(const Harness& harness, const Case& test_case, const Trigger& trigger) {
  Case changed = test_case;
  trigger.remove(changed);
  repair_case(harness, changed);
  if (changed.dims != test_case.dims) {
    for (Operand& operand : changed.operands) operand.overrides.clear();
  }
  if (trigger.is_in(changed) || !is_valid(harness, changed) || harness.limits().refusal(changed) ||
      harness.cost(changed) > kMostGrowthInCost * harness.cost(test_case) + kCostAlwaysAffordable)
    return std::nullopt;
  return changed;
}

}  // namespace

std::vector<StrippedCase> strip_triggers(const Harness& harness, const Case& test_case) {
  std::vector<StrippedCase> steps;
  for (const Trigger& trigger : triggers_of(harness)) {
    const Case& last = steps.empty() ? test_case : steps.back().test_case;
    if (!trigger.is_in(test_case) || !trigger.is_in(last)) continue;
    if (std::optional<Case> next = removed_from(harness, last, trigger))
      steps.push_back({trigger.name, std::move(*next)});
  }
  return steps;
}

bool has_trigger(const Harness& harness, const Case& test_case, const std::string& trigger) {
  return std::ranges::any_of(triggers_of(harness), [&](const Trigger& each) {
    return each.name == trigger && each.is_in(test_case);
  });
}

std::optional<Case> without_triggers(const Harness& harness, Case test_case,
                                     const std::set<std::string>& triggers) {
  std::vector<Trigger> unwanted = triggers_of(harness);
  std::erase_if(unwanted, [&](const Trigger& each) { return !triggers.contains(each.name); });
  for (std::size_t step = 0; step <= kRoundsOfRemoval * unwanted.size(); ++step) {
    const auto found =
        std::ranges::find_if(unwanted, [&](const Trigger& each) { return each.is_in(test_case); });
    if (found == unwanted.end()) return test_case;
    std::optional<Case> next = removed_from(harness, test_case, *found);
    if (!next) break;
    test_case = std::move(*next);
  }
  return std::nullopt;
}

}  // namespace ulpfuzz
