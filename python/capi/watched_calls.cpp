// Judges a call that a user's own process has made, against the contract of the target that stands for it.
#include <algorithm>
#include <cfenv>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "check/checker.hpp"
#include "check/harness.hpp"
#include "core/case_json.hpp"
#include "core/error.hpp"
#include "core/layout.hpp"
#include "findings/finding_text.hpp"
#include "python/capi/layout_of_strides.hpp"
#include "python/capi/questions.hpp"

namespace ulpfuzz {
namespace {

// Sets the default floating-point mode, which the reference needs, and afterwards restores the user's, such
// as flush-to-zero.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&users_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { std::fesetenv(&users_); }

 private:
  std::fenv_t users_{};
};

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

// The case with the layouts that the tensors had, if the target takes those.
Case with_real_layouts(const Harness& harness, const Case& packed, const Json& places) {
  Case test_case = packed;
  for (const auto& [name, place] : places.items()) {
    const int operand = test_case.operand_number(name);
    const Axes shape = harness.op().geometry(packed, operand).shape;
    const std::optional<Layout> layout =
        layout_of_strides({shape, axes_from(place.at("strides"))}, place.at("offset"));
    if (layout && harness.target().takes(*layout)) test_case.operands[operand].layout = *layout;
  }
  return harness.refusal(test_case) ? packed : test_case;
}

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
  const Case packed = case_with_switches(request.at("case"), request.at("switches"));
  const ContractOnlyTarget wrapper(harness_for(packed.target).target(), request.at("compute_capability"));
  const Harness harness(wrapper.target());
  if (const auto reason = harness.refusal(packed))
    throw InputError(packed.target + " refuses it: " + *reason);
  const Case test_case = with_real_layouts(harness, packed, request.at("places"));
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
const QuestionRegistration kSaveFindingQuestion("save_finding", save_watched_finding);

}  // namespace
}  // namespace ulpfuzz
