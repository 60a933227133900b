// Judges a call that a user's own process has made, against the contract of the target that stands for it.
#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "check/checker.hpp"
#include "check/harness.hpp"
#include "check/recorded_calls.hpp"
#include "core/case_json.hpp"
#include "core/error.hpp"
#include "core/layout_of_strides.hpp"
#include "findings/finding_text.hpp"
#include "python/capi/float_mode.hpp"
#include "python/capi/questions.hpp"
#include "reference/op/real_axes.hpp"

namespace ulpfuzz {
namespace {

// Wraps a target so that its contract for the user's GPU can be asked for without running it there.
// The real target would be told of the first GPU, which need not be the user's.
class ContractOnlyTarget {
 public:
  ContractOnlyTarget(const Target& real, std::int32_t compute_capability)
      : real_(real.abi), compute_capability_(compute_capability), target_(real) {
    target_.device = DeviceKind::cpu;
    target_.abi.self = this;
    target_.abi.prepare = prepare;
    if (real_.supports != nullptr) target_.abi.supports = supports;
  }
  ContractOnlyTarget(const ContractOnlyTarget&) = delete;
  ContractOnlyTarget& operator=(const ContractOnlyTarget&) = delete;

  const Target& target() const { return target_; }

 private:
  ulpfuzz_call on_users_device(ulpfuzz_call call) const {
    call.compute_capability = compute_capability_;
    return call;
  }
  static std::int32_t supports(const void* self, const ulpfuzz_call* call, ulpfuzz_message* why) {
    const auto& wrapper = *static_cast<const ContractOnlyTarget*>(self);
    const ulpfuzz_call moved = wrapper.on_users_device(*call);
    return wrapper.real_.supports(wrapper.real_.self, &moved, why);
  }
  static std::int32_t prepare(const void* self, const ulpfuzz_call* call, ulpfuzz_prepared* prepared,
                              ulpfuzz_message* why) {
    const auto& wrapper = *static_cast<const ContractOnlyTarget*>(self);
    const ulpfuzz_call moved = wrapper.on_users_device(*call);
    return wrapper.real_.prepare(wrapper.real_.self, &moved, prepared, why);
  }

  ulpfuzz_target real_;
  std::int32_t compute_capability_;
  Target target_;
};

Axes axes_from(const Json& list) {
  Axes axes;
  for (const Json& value : list) axes.push_back(value);
  return axes;
}

Case case_with_switches(Json typed, const Json& switches) {
  for (const OptionSpec& option : harness_for(text_from(typed.at("target"))).target().options) {
    if (switches.contains(option.name)) typed["options"][option.name] = switches[option.name];
  }
  return case_from_json(typed);
}

// A dim is broadcast if all its axes are. Where only some are, the layout lists its strides.
Layout layout_in_case(const Op& op, const Case& test_case, int operand, const Geometry& real, Index offset) {
  const std::optional<Layout> found = layout_of_strides(real, offset);
  if (!found) return {};
  const Axes op_axes = op_axes_of(op, test_case, operand);
  unsigned repeated = 0;
  unsigned stored = 0;
  for (int axis = 0; axis < op_axes.rank(); ++axis) {
    if (real.strides[axis] != kAnyStride)
      (found->broadcasts(axis) ? repeated : stored) |= 1U << op_axes[axis];
  }
  Case changed = test_case;
  Layout& layout = changed.operands[operand].layout = *found;
  layout.broadcast = repeated & ~stored;
  if (const Axes strides = lay_out(real.shape, *found).strides;
      real_geometry(op, changed, operand).strides != strides)
    layout = {.order = layout.order, .offset = offset, .broadcast = layout.broadcast, .strides = strides};
  return layout;
}

// The case with the axes and the layouts that the tensors had, as far as the target takes those.
Case with_real_layouts(const Harness& harness, const Case& packed, const Json& request) {
  const Op& op = harness.op();
  Case real = packed;
  for (const Json& axis : request.at("axes")) real.axes.push_back({axis.at(0), axis.at(1)});
  for (const auto& [name, place] : request.at("places").items()) {
    const int operand = real.operand_number(name);
    const Geometry geometry{axes_from(place.at("shape")), axes_from(place.at("strides"))};
    real.operands[operand].layout = layout_in_case(op, real, operand, geometry, place.at("offset"));
    real.operands[operand].memory_of = place.at("memory_of");
  }
  try {
    Case taken = case_for_call(harness, real);
    return harness.refusal(taken) ? packed : taken;
  } catch (const InputError&) {
    return packed;
  }
}

// A call of a real step, on the target that stands for it.
class WatchedCall {
 public:
  explicit WatchedCall(const Json& request)
      : case_(case_with_switches(request.at("case"), request.at("switches"))),
        wrapper_(harness_for(case_.target).target(), request.at("compute_capability")),
        harness_(wrapper_.target()) {
    case_ = with_real_layouts(harness_, case_, request);
    if (const auto reason = harness_.refusal(case_))
      throw InputError(case_.target + " refuses it: " + *reason);
  }

  const Harness& harness() const { return harness_; }
  const Case& test_case() const { return case_; }

 private:
  Case case_;
  ContractOnlyTarget wrapper_;
  Harness harness_;
};

// Views of the caller's tensors, which are packed in row-major order. An operand that is not listed is
// absent, and an absent output is not judged.
Tensors tensors_from(const Json& listed, const Op& op, const Case& test_case) {
  Tensors tensors(test_case.operands.size());
  for (const auto& [name, tensor] : listed.items()) {
    const int operand = test_case.operand_number(name);
    const Axes shape = op.geometry(test_case, operand).shape;
    if (axes_from(tensor.at("shape")) != shape) {
      throw InputError(name + " has the shape " + describe_coordinates(axes_from(tensor.at("shape"))) +
                       ", and not " + describe_coordinates(shape));
    }
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the caller is in this process
    auto* data = reinterpret_cast<std::byte*>(tensor.at("address").get<std::uintptr_t>());
    tensors[operand] = {test_case.operands[operand].dtype, lay_out(shape, {}), data};
  }
  return tensors;
}

// The judge wants every operand in both lists, before and after the run, and reads an output's dtype and
// shape from the first.
void complete_operand_lists(const Op& op, const Case& test_case, Tensors& inputs, Tensors& outputs) {
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    const Access access = op.access(test_case, operand);
    if (access == Access::input) outputs[operand] = inputs[operand];
    if (access != Access::output) continue;
    inputs[operand] = {test_case.operands[operand].dtype, lay_out(op.geometry(test_case, operand).shape, {}),
                       outputs[operand].data};
  }
}

// Without "inputs", the outputs are only compared with those of a "rerun".
Json judge_watched_call(const Json& request) {
  const DefaultFloatMode float_mode;
  const WatchedCall watched(request);
  const Harness& harness = watched.harness();
  const Case& test_case = watched.test_case();
  const Op& op = harness.op();
  FinishedCall call{.outputs = tensors_from(request.at("outputs"), op, test_case)};
  const bool is_on_gpu = request.at("compute_capability") > 0 && device(DeviceKind::gpu).info().usable();
  if (op.work(test_case) <= request.at("most_work").get<double>()) {
    call.inputs = tensors_from(request.at("inputs"), op, test_case);
    complete_operand_lists(op, test_case, call.inputs, call.outputs);
  }
  if (request.contains("rerun")) call.rerun = tensors_from(request.at("rerun"), op, test_case);

  // A process that has used no GPU for the call must not be given a context on one.
  Checker checker({.screening = {.device = is_on_gpu ? DeviceKind::gpu : DeviceKind::cpu}});
  Outcome outcome = checker.check_finished(harness, test_case, call, Effort::search);
  if (outcome.status != Status::judged) throw EnvironmentError(outcome.reason);
  // Only a thorough judge gives the worst element's true value in full.
  const auto needs_no_digits = [](const Violation& each) {
    return each.kind == Kind::spike || each.kind == Kind::nondeterministic;
  };
  if (!std::ranges::all_of(outcome.violations, needs_no_digits))
    outcome = checker.check_finished(harness, test_case, call, Effort::thorough);
  const std::vector<Violation>& violations = outcome.violations;
  Json answer{{"violations", Json::array()}};
  if (!call.inputs.empty()) answer["decided"] = outcome.accuracy.elements - outcome.accuracy.undecided;
  for (const Violation& violation : violations) answer["violations"].push_back(to_json(violation));
  if (!violations.empty()) answer["case"] = to_json(test_case);
  return answer;
}

Json save_watched_finding(const Json& request) {
  const DefaultFloatMode float_mode;
  Finding finding{case_from_json(request.at("case")), violation_from_json(request.at("violation"))};
  save_finding(finding, text_from(request.at("folder")));
  return {{"path", finding.path.string()},
          {"text", describe_finding(finding, text_from(request.at("program")))}};
}

const QuestionRegistration kJudgeCallQuestion("judge_call", judge_watched_call);
const QuestionRegistration kCaseOfCallQuestion("case_of_call", [](const Json& request) {
  const DefaultFloatMode float_mode;
  return to_json(WatchedCall(request).test_case());
});
const QuestionRegistration kSaveFindingQuestion("save_finding", save_watched_finding);

}  // namespace
}  // namespace ulpfuzz
