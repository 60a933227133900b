#include "check/harness.hpp"

#include <fmt/format.h>

#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <span>

#include "check/file_operands.hpp"
#include "check/given_outputs.hpp"
#include "check/residency.hpp"
#include "check/user_ops/module_op.hpp"
#include "core/case_json.hpp"
#include "core/names.hpp"
#include "core/parallel.hpp"
#include "core/quantity.hpp"
#include "kernels/runtime/catalog.hpp"
#include "kernels/runtime/sources.hpp"
#include "kernels/runtime/status.hpp"
#include "kernels/runtime/watchdog.hpp"
#include "reference/op/real_axes.hpp"

namespace ulpfuzz {
namespace {

bool has_dtypes(const Placements& placements, const Signature& signature) {
  return std::ranges::equal(placements, signature, [](const Placement& placement, DType dtype) {
    return placement.access == Access::absent || placement.dtype == dtype;
  });
}

// A case with an empty dim takes no memory, but loops over its other dims still take time. 0 for other cases.
double loop_count(const Case& test_case) {
  if (std::ranges::count(test_case.dims, 0, &Setting<Index>::value) == 0) return 0;
  double product = 1;
  for (const auto& dim : test_case.dims) product *= static_cast<double>(std::max<Index>(dim.value, 1));
  return product;
}

Placement placement_of(const Op& op, const Case& test_case, int operand) {
  const Operand& given = test_case.operands[operand];
  Placement placement{op.access(test_case, operand), given.dtype, op.geometry(test_case, operand),
                      given.layout.offset};
  if (placement.access == Access::absent) return placement;
  if (!test_case.axes.empty()) {
    placement.real = real_geometry(op, test_case, operand);
    if (const std::optional<Geometry> folded = folded_geometry(op, test_case, operand)) {
      placement.geometry = *folded;
    } else {
      placement.scattered = unfolded_geometry(op, test_case, operand);
    }
  } else if (placement.access == Access::in_place && given.layout.broadcast != 0) {
    // Its result needs every element. Memory holds the repeated values, and the target reads the first of
    // each.
    Geometry& real =
        placement.real.emplace(placement.scattered.emplace(lay_out(placement.geometry.shape, {})));
    for (int axis = 0; axis < real.shape.rank(); ++axis) {
      if (given.layout.broadcasts(axis)) real.strides[axis] = 0;
    }
  }
  return placement;
}

// Files and flags may name an attribute's value by its word.
Json with_numbered_attributes(Json json, const OpSchema& op) {
  for (auto& [field, attributes] : json.items()) {
    if (folded(field) != "attributes" || !attributes.is_object()) continue;
    for (auto& [name, value] : attributes.items()) {
      const auto spec = std::ranges::find(op.attributes, folded(name), &AttributeSpec::name);
      if (spec == op.attributes.end() || spec->words.empty() || !value.is_string() ||
          (looks_like_real(text_from(value)) &&
           std::ranges::count(spec->words, folded(text_from(value))) == 0))
        continue;
      value = within("attributes: " + spec->name,
                     [&, &word = value] { return find_name("value", text_from(word), spec->words); });
    }
  }
  return json;
}

}  // namespace

Harness::Harness(const Target& target)
    : target_(target),
      pipeline_(composite_op_of(target)),
      op_(pipeline_ != nullptr ? *pipeline_
                               : within(target.name, [&]() -> const Op& { return op_of(target); })) {
  within(target.name, [&] {
    for (const std::string& text : target.dtypes) signatures_.push_back(parse_signature(text));
    for (const Signature& signature : signatures_) {
      for (std::size_t operand = 0; const OperandSpec& spec : op_.schema().operands) {
        const DType dtype = signature[operand++];
        if (!spec.optional) within("operand " + spec.name, [&] { spec.require_dtype(dtype); });
      }
    }
    limits_ = std::make_shared<const Limits>(target.limits, op_.schema());
  });
}

Harness Harness::narrowed(const std::vector<DimLimit>& dims, const std::vector<DType>& dtypes) const {
  Harness narrow = *this;
  TargetLimits limits = target_.limits;
  limits.dims.insert(limits.dims.end(), dims.begin(), dims.end());
  narrow.limits_ = std::make_shared<const Limits>(limits, op_.schema());
  std::erase_if(narrow.signatures_, [&](const Signature& each) {
    return !dtypes.empty() && std::ranges::count(dtypes, each.at(op_.schema().main_operand())) == 0;
  });
  if (narrow.signatures_.empty())
    throw InputError(fmt::format("its dtypes are {}", fmt::join(target_.dtypes, " | ")));
  return narrow;
}

Signature Harness::parse_signature(std::string_view text) const {
  const std::vector<std::string> names = split(text, ',');
  std::vector<std::string> operands = names_in(op_.schema().operands);
  const auto is_exception = [](const std::string& name) { return name.find('=') != std::string::npos; };
  if (!names.empty() && std::all_of(names.begin() + 1, names.end(), is_exception)) {
    Signature signature = usual_signature(parse_dtype(names[0]));
    for (const std::string_view exception : std::span(names).subspan(1)) {
      const std::size_t equals = exception.find('=');
      signature[find_name("operand", exception.substr(0, equals), operands)] =
          parse_dtype(exception.substr(equals + 1));
    }
    return signature;
  }
  // The list may end before the operands that are opt-in.
  const auto usual_count = std::ranges::count(op_.schema().operands, false, &OperandSpec::opt_in);
  if (std::ssize(names) < usual_count || names.size() > operands.size()) {
    operands.resize(static_cast<std::size_t>(usual_count));
    throw InputError(
        fmt::format("give one dtype, or one for each of {}, or one and its exceptions: bf16,{}=f32",
                    fmt::join(operands, ", "), operands.back()));
  }
  Signature signature = usual_signature(parse_dtype(names.at(op_.schema().main_operand())));
  std::ranges::transform(names, signature.begin(), [](const std::string& name) { return parse_dtype(name); });
  return signature;
}

Signature Harness::usual_signature(DType main) const {
  Signature signature;
  for (int operand = 0; operand < op_.operand_count(); ++operand)
    signature.push_back(op_.usual_dtype(main, operand));
  return signature;
}

Case Harness::default_case() const {
  Case test_case = op_.default_case();
  test_case.target = target_.name;
  test_case.source = target_.source;
  for (const OptionSpec& option : target_.options)
    test_case.options.push_back({option.name, option.spell(option.default_value)});
  set_dtypes(test_case, signatures_.front());
  limits_->snap_dims(test_case);
  limits_->snap_settings(test_case);
  if (const std::vector<Index>& ranks = limits_->axes().ranks;
      !ranks.empty() && std::ranges::count(ranks, 2) == 0) {
    test_case.axes = test_case.dims;
    const auto leading = static_cast<std::size_t>(std::max<Index>(std::ranges::max(ranks) - 2, 0));
    test_case.axes.insert(test_case.axes.begin(), leading, {test_case.dims.front().name, 1});
  }
  if (pipeline_ != nullptr) pipeline_->set_default_values(test_case);
  return test_case;
}

Placements Harness::placements(const Case& test_case) const {
  Placements result;
  for (int operand = 0; operand < op_.operand_count(); ++operand) {
    const std::string& name = test_case.operands[operand].memory_of;
    const int holder = name.empty() ? operand : test_case.operand_number(name);
    Placement& placement = result.emplace_back(placement_of(op_, test_case, holder));
    if (holder == operand) continue;
    placement.access = Access::output;
    placement.memory_of = holder;
  }
  return result;
}

void Harness::validate(const Case& test_case) const {
  op_.validate(test_case);
  if (const double work = std::max(op_.work(test_case), loop_count(test_case)); work > kMostWork) {
    throw InputError(
        fmt::format("the case needs {:.3g} operations, over the limit of 2^42 ({:.3g})", work, kMostWork));
  }
  if (held_host_bytes(*this, test_case) > static_cast<double>(case_memory_limit()))
    require_host_memory(Residency{}.host_bytes(*this, test_case));
}

std::optional<std::string> Harness::declared_refusal(const Case& test_case) const {
  return declared_refusal(test_case, placements(test_case));
}

std::optional<std::string> Harness::declared_refusal(const Case& test_case, const Placements& placed) const {
  if (std::ranges::none_of(signatures_, [&](const Signature& each) { return has_dtypes(placed, each); })) {
    return fmt::format("its dtypes are {}", fmt::join(target_.dtypes, " | "));
  }
  for (std::size_t i = 0; i < placed.size(); ++i) {
    const Operand& operand = test_case.operands[i];
    const bool may_broadcast = placed[i].access != Access::in_place || target_.limits.broadcasts_updated;
    if (placed[i].access == Access::absent ||
        (target_.takes(operand.layout) && (may_broadcast || operand.layout.broadcast == 0)))
      continue;
    return fmt::format("it does not take {} with layout {}", operand.name, describe(operand.layout));
  }
  for (std::size_t i = 0; !test_case.axes.empty() && i < test_case.options.size(); ++i) {
    const OptionSpec& spec = target_.options[i];
    if (spec.name == limits_->axes().option && test_case.options[i].value != spec.spell(spec.default_value))
      return fmt::format("the option {} is for cases with no axes of their own", spec.name);
  }
  return limits_->refusal(test_case);
}

std::optional<std::string> Harness::call_refusal(const Case& test_case) const {
  const Placements placed = placements(test_case);
  if (auto reason = declared_refusal(test_case, placed); reason || target_.abi.supports == nullptr)
    return reason;
  return TargetCall(target_, test_case, placed).refusal();
}

std::optional<std::string> Harness::refusal(const Case& test_case) const {
  if (pipeline_ != nullptr || target_.abi.supports != nullptr) Watchdog::on_this_thread().consider(test_case);
  const std::optional<std::string> reason = call_refusal(test_case);
  return reason || pipeline_ == nullptr ? reason : pipeline_->stage_refusal(test_case);
}

double Harness::cost(const Case& test_case) const {
  if (pipeline_ != nullptr) return pipeline_->cost(test_case);
  const bool on_cpu = target_.device == DeviceKind::cpu;
  const bool wide = test_case.operands.front().dtype == DType::f64;
  double total = (on_cpu ? 60e3 : 300e3) + op_.work(test_case) * ((wide ? 3 : 0.5) + (on_cpu ? 2 : 0));
  for (const Placement& placement : placements(test_case)) {
    if (placement.access == Access::absent) continue;
    const double per_element = is_written(placement.access) ? (wide ? 120 : 35) : 10;
    total += per_element * static_cast<double>(element_count(placement.geometry.shape));
    const auto bytes = static_cast<double>(placement.geometry.span() * size_of(placement.dtype));
    // A giant's memory is filled and scanned by the GPU.
    total += on_cpu || bytes <= 0x1p31 ? bytes : bytes / 100;
  }
  return total + loop_count(test_case) / 8;
}

TargetCall Harness::call(const Case& test_case) const {
  // The cost sets the call's deadline. A giant's cost is mostly the judge's work on the host, so only a small
  // share of it is added to the time that a GPU kernel may take.
  constexpr double kCostOfLongestKernel = 2e9;
  constexpr double kGpuShareOfFurtherCost = 0.005;
  if (pipeline_ != nullptr) throw UnsupportedCase("a pipeline is many calls; minimize cuts it to one");
  double allowed = cost(test_case);
  if (target_.device == DeviceKind::gpu && is_giant(*this, test_case))
    allowed = std::min(allowed, kCostOfLongestKernel + allowed * kGpuShareOfFurtherCost);
  return {target_, test_case, placements(test_case), allowed};
}

void Harness::measure_work() const {
  if (op_.budget_source() != BudgetSource::proven)
    time_user_op(op_, default_case(), *limits_, [this](const Case& test_case) { validate(test_case); });
}

const Harness& harness_for(std::string_view target) {
  static std::mutex mutex;
  static std::map<const Target*, Harness> harnesses;
  const Target* stand_in = find_stand_in(target);
  const Target& found = stand_in != nullptr ? *stand_in : find_target(target);
  const std::scoped_lock lock(mutex);
  return harnesses.try_emplace(&found, found).first->second;
}

void excuse_if_not_promised(const Op& op, const Case& test_case, Violation& violation) {
  if (violation.severity != Severity::defect || op.is_promised(test_case)) return;
  violation.severity = Severity::hazard;
  violation.summary += ", at other sizes than those of its problem";
}

void set_dtypes(Case& test_case, const Signature& signature) {
  for (std::size_t i = 0; i < signature.size(); ++i) test_case.operands[i].dtype = signature[i];
}

Case case_from_json(const Json& json) {
  check_file_format(json);
  const Json* target = find_field(json, "target");
  if (target == nullptr) {
    Case nameless = all_ops().front()->default_case();
    for (const auto& field : json.items()) {
      // A misspelt "target" is the likely cause, and gets its suggestion here.
      if (!field.value().is_structured()) apply_json(Json{{field.key(), field.value()}}, nameless);
    }
    throw InputError(R"(a case needs a target, such as "target": "cpu.matmul")");
  }
  const std::string name = within("target", [&] { return text_from(*target); });
  // A case of a built-in target never loads a file, so a report can run one that came from anywhere.
  if (const Json* source = find_field(json, "source"); source != nullptr && !is_built_in_name(folded(name)))
    target_of_source(name, within("source", [&] { return source_from_json(*source); }));
  const Harness& harness = harness_for(name);
  Case test_case = harness.default_case();
  if (const Json* op = find_field(json, "op");
      op != nullptr && within("op", [&] { return folded(text_from(*op)); }) != test_case.op) {
    throw InputError(fmt::format("op: {} computes {}, not {}", test_case.target, test_case.op,
                                 quoted_text(text_from(*op))));
  }
  if (const Json* dtype = find_field(json, "dtype")) {
    within("dtype", [&] { set_dtypes(test_case, harness.parse_signature(text_from(*dtype))); });
  }
  apply_json(with_numbered_attributes(json, harness.op().schema()), test_case);
  fit_case_to_files(harness, json, test_case);
  harness.op().complete(test_case);
  for (std::size_t i = 0; i < test_case.options.size(); ++i) {
    const OptionSpec& spec = harness.target().options[i];
    std::string& text = test_case.options[i].value;
    text = within("options: " + spec.name, [&] { return spec.spell(spec.parse(text)); });
  }
  harness.validate(test_case);
  pin_files(test_case);
  return test_case;
}

Index case_memory_limit() {
  static const Index limit = host_memory() / 5 * 4;
  return limit;
}

void require_host_memory(double bytes) {
  const auto limit = static_cast<double>(case_memory_limit());
  if (bytes <= limit) return;
  throw InputError(
      fmt::format("the case needs {} of host memory, over the limit of {} (80% of this machine's)",
                  describe_bytes(bytes), describe_bytes(limit)));
}

}  // namespace ulpfuzz
