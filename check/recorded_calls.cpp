#include "check/recorded_calls.hpp"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/case_json.hpp"
#include "core/layout_of_strides.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"
#include "reference/op/real_axes.hpp"

namespace ulpfuzz {
namespace {

// With every field of its op, in the op's order.
Case recorded_call_from(const Json& json) {
  const Case stored = stored_case_from_json(json);
  if (stored.op.empty()) throw InputError("it names no op");
  if (stored.dims.empty() || find_field(json, "operands") == nullptr)
    throw InputError("it needs dims and operands");
  const Op& op = find_op(stored.op);
  Case call = op.default_case();
  call.target = stored.target;
  call.options = stored.options;
  apply_json(json, call);
  if (std::ranges::any_of(call.operands, [](const Operand& each) { return each.file.has_value(); }))
    throw InputError("its values cannot come from a file");
  op.complete(call);
  op.validate(call);
  return call;
}

// The recorded ones if the target has them, and else its first signature with the same main dtype.
void choose_dtypes(const Harness& harness, Case& test_case) {
  const Op& op = harness.op();
  const std::size_t main = op.schema().main_operand();
  const auto matches = [&](const Signature& signature) {
    Index count = 0;
    for (int operand = 0; operand < op.operand_count(); ++operand)
      count += op.access(test_case, operand) != Access::absent &&
                       signature[operand] == test_case.operands[operand].dtype
                   ? 1
                   : 0;
    return std::pair(signature[main] == test_case.operands[main].dtype, count);
  };
  if (const Signature& best = *std::ranges::max_element(harness.signatures(), {}, matches);
      matches(best).first)
    set_dtypes(test_case, best);
}

void fold_axes(const Op& op, Case& test_case) {
  if (test_case.axes.empty()) return;
  const Case unfolded = test_case;
  test_case.axes.clear();
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    Layout& layout = test_case.operands[operand].layout;
    const Layout packed{.offset = layout.offset, .broadcast = layout.broadcast};
    std::optional<Geometry> folded = folded_geometry(op, unfolded, operand);
    for (int axis = 0; folded && axis < folded->shape.rank(); ++axis) {
      if (folded->shape[axis] == 1) folded->strides[axis] = kAnyStride;
    }
    layout = folded ? layout_of_strides(*folded, packed.offset).value_or(packed) : packed;
  }
}

void drop_layouts_not_taken(const Harness& harness, Case& test_case) {
  const Target& target = harness.target();
  for (int operand = 0; operand < harness.op().operand_count(); ++operand) {
    Layout& layout = test_case.operands[operand].layout;
    if (is_written(harness.op().access(test_case, operand)) && !target.limits.broadcasts_updated)
      layout.broadcast = 0;
    if (!target.takes(layout)) layout = {.order = layout.order};
    if (!target.takes(layout)) layout = {};
  }
}

void drop_sharing_not_taken(const Harness& harness, Case& test_case) {
  for (std::size_t output = 0; output < test_case.operands.size(); ++output) {
    std::string& input = test_case.operands[output].memory_of;
    if (!input.empty() &&
        std::ranges::count(harness.limits().in_place(),
                           std::pair<std::size_t, std::size_t>(output, test_case.operand_number(input))) == 0)
      input.clear();
  }
}

}  // namespace

std::vector<Case> read_recorded_calls(const std::filesystem::path& file) {
  return within(file.string(), [&] {
    const Json json = read_json_file(file);
    const Json* listed = json.is_object() ? find_field(json, "calls") : nullptr;
    if (listed == nullptr)
      throw InputError(R"(it has no "calls"; ulpfuzz.watch(record=FILE) writes such a file)");
    check_file_format(json);
    std::multimap<Index, Case, std::greater<>> by_count;
    for (const Json& entry : within("calls", [&]() -> const Json& { return list_from(*listed); })) {
      within(fmt::format("call {}", by_count.size() + 1), [&] {
        const Json* count = find_field(entry, "count");
        const Json* call = find_field(entry, "case");
        if (call == nullptr) throw InputError(R"(it has no "case")");
        by_count.emplace(count != nullptr ? within("count", [&] { return count_from(*count); }) : 1,
                         recorded_call_from(*call));
      });
    }
    if (by_count.empty()) throw InputError("it lists no call");
    std::vector<Case> calls;
    for (auto& [count, call] : by_count) calls.push_back(std::move(call));
    return calls;
  });
}

Case case_for_call(const Harness& harness, const Case& call) {
  const Op& op = harness.op();
  const Case usual = harness.default_case();
  Case test_case = call;
  test_case.target = usual.target;
  test_case.source = usual.source;
  if (call.target != usual.target) test_case.options = usual.options;
  harness.limits().snap_settings(test_case);
  choose_dtypes(harness, test_case);
  drop_sharing_not_taken(harness, test_case);
  const auto refusal = [&](Case& candidate) {
    drop_layouts_not_taken(harness, candidate);
    op.repair(candidate);
    // Reading it back puts the options in the target's order, and checks them.
    candidate = case_from_json(to_json(candidate));
    return harness.declared_refusal(candidate);
  };
  if (Case real = test_case; !(call.axes.empty() && !usual.axes.empty()) && !refusal(real)) return real;
  fold_axes(op, test_case);
  test_case.axes = usual.axes;
  if (const std::optional<std::string> reason = refusal(test_case)) throw InputError(*reason);
  return test_case;
}

RecordedCases recorded_cases(const std::filesystem::path& file, const std::vector<const Target*>& targets) {
  RecordedCases recorded;
  std::set<std::string> ops;
  std::set<std::string> seen;
  std::map<std::string, std::vector<std::string>> refusals;  // by target
  for (const Case& call : read_recorded_calls(file)) {
    ops.insert(call.op);
    for (const Target* target : targets) {
      // A user's op may have a built-in op's name.
      const Harness& harness = harness_for(target->name);
      if (&harness.op() != &find_op(call.op)) continue;
      try {
        Case test_case = case_for_call(harness, call);
        if (seen.insert(compact_text(to_json(test_case))).second)
          recorded.cases.push_back(std::move(test_case));
      } catch (const InputError& error) {
        refusals[target->name].emplace_back(error.what());
      }
    }
  }
  for (const auto& [target, reasons] : refusals) {
    recorded.notices.push_back(fmt::format("{} does not take {} of {}: {}", target,
                                           counted(std::ssize(reasons), "call"), file.string(),
                                           reasons.front()));
  }
  if (!recorded.cases.empty()) return recorded;
  if (!recorded.notices.empty()) throw InputError(recorded.notices.front());
  throw InputError(
      fmt::format("{} has no call of these targets' ops; it has {}", file.string(), fmt::join(ops, ", ")));
}

}  // namespace ulpfuzz
