#include "check/bound_target.hpp"

#include <fmt/format.h>

#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <span>

#include "check/file_operands.hpp"
#include "check/given_outputs.hpp"
#include "check/limits/limits.hpp"
#include "check/residency.hpp"
#include "check/user_ops/module_op.hpp"
#include "core/case_json.hpp"
#include "core/names.hpp"
#include "core/parallel.hpp"
#include "core/quantity.hpp"
#include "core/source_json.hpp"
#include "kernels/runtime/catalog.hpp"
#include "kernels/runtime/sources.hpp"
#include "kernels/runtime/target_call.hpp"
#include "kernels/runtime/watchdog.hpp"

namespace ulpfuzz {
namespace {

bool has_dtypes(const Placements& placements, const Signature& signature) {
  return std::ranges::equal(placements, signature, [](const Placement& placement, DType dtype) {
    return placement.access == Access::absent || placement.dtype == dtype;
  });
}

// Beside an empty dim, the others cost no memory, but loops over them still take time.
double loop_count(const Case& item) {
  if (std::ranges::count(item.dims, 0, &Setting<Index>::value) == 0) return 0;
  double product = 1;
  for (const auto& dim : item.dims) product *= static_cast<double>(std::max<Index>(dim.value, 1));
  return product;
}

// Files and flags may name an attribute's value by its word.
Json with_numbered_attributes(Json json, const OpSchema& op) {
  for (auto& [field, attributes] : json.items()) {
    if (folded(field) != "attributes" || !attributes.is_object()) continue;
    for (auto& [name, value] : attributes.items()) {
      const auto spec = std::ranges::find(op.attributes, folded(name), &AttributeSpec::name);
      if (spec == op.attributes.end() || spec->words.empty() || !value.is_string() ||
          looks_like_real(text_from(value)))
        continue;
      value = within("attributes: " + spec->name,
                     [&, &word = value] { return find_name("value", text_from(word), spec->words); });
    }
  }
  return json;
}

}  // namespace

Subject::Subject(const Target& target)
    : target_(target),
      pipeline_(composite_op_of(target)),
      op_(pipeline_ != nullptr ? *pipeline_
                               : within(target.name, [&]() -> const Op& { return op_of(target); })) {
  within(target.name, [&] {
    for (const std::string& text : target.dtypes) signatures_.push_back(parse_signature(text));
    limits_ = std::make_shared<const Limits>(target.limits, op_.schema());
  });
}

Subject Subject::narrowed(const std::vector<DimLimit>& dims, const std::vector<DType>& dtypes) const {
  Subject narrow = *this;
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

Signature Subject::parse_signature(std::string_view text) const {
  const std::vector<std::string> names = split(text, ',');
  const std::vector<std::string> operands = names_in(op_.schema().operands);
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
  if (names.size() != operands.size()) {
    throw InputError(
        fmt::format("give one dtype, or one for each of {}, or one and its exceptions: bf16,{}=f32",
                    fmt::join(operands, ", "), operands.back()));
  }
  Signature signature;
  for (const std::string& name : names) signature.push_back(parse_dtype(name));
  return signature;
}

Signature Subject::usual_signature(DType main) const {
  Signature signature;
  for (int operand = 0; operand < op_.operand_count(); ++operand)
    signature.push_back(op_.usual_dtype(main, operand));
  return signature;
}

Case Subject::default_case() const {
  Case item = op_.default_case();
  item.target = target_.name;
  item.source = target_.source;
  for (const OptionSpec& option : target_.options)
    item.options.push_back({option.name, option.spell(option.fallback)});
  set_dtypes(item, signatures_.front());
  limits_->snap_dims(item);
  limits_->snap_settings(item);
  if (pipeline_ != nullptr) pipeline_->set_default_values(item);
  return item;
}

Placements Subject::placements(const Case& item) const {
  Placements result;
  for (int operand = 0; operand < op_.operand_count(); ++operand) {
    const Operand& given = item.operands[operand];
    result.push_back(
        {op_.access(item, operand), given.dtype, op_.geometry(item, operand), given.layout.offset});
  }
  return result;
}

void Subject::validate(const Case& item) const {
  op_.validate(item);
  if (const double work = std::max(op_.work(item), loop_count(item)); work > kMostWork) {
    throw InputError(
        fmt::format("the case needs {:.3g} operations, over the limit of 2^42 ({:.3g})", work, kMostWork));
  }
  if (held_host_bytes(*this, item) > static_cast<double>(case_memory_limit()))
    require_host_memory(Residency{}.host_bytes(*this, item));
}

std::optional<std::string> Subject::declared_refusal(const Case& item, const Placements& placed) const {
  if (std::ranges::none_of(signatures_, [&](const Signature& each) { return has_dtypes(placed, each); })) {
    return fmt::format("its dtypes are {}", fmt::join(target_.dtypes, " | "));
  }
  for (std::size_t i = 0; i < placed.size(); ++i) {
    const Operand& operand = item.operands[i];
    if (placed[i].access == Access::absent || target_.takes(operand.layout)) continue;
    return fmt::format("it does not take {} with layout {}", operand.name, describe(operand.layout));
  }
  return limits_->refusal(item);
}

std::optional<std::string> Subject::call_refusal(const Case& item) const {
  const Placements placed = placements(item);
  if (auto reason = declared_refusal(item, placed); reason || target_.abi.supports == nullptr) return reason;
  const TargetCall call(target_, item, placed);
  const InTarget inside(Watch::Stage::run, 0);
  return call.refusal();
}

std::optional<std::string> Subject::refusal(const Case& item) const {
  if (pipeline_ != nullptr || target_.abi.supports != nullptr) Watch::on_this_thread().consider(item);
  const std::optional<std::string> reason = call_refusal(item);
  return reason || pipeline_ == nullptr ? reason : pipeline_->stage_refusal(item);
}

double Subject::cost(const Case& item) const {
  if (pipeline_ != nullptr) return pipeline_->cost(item);
  const bool on_cpu = target_.device == DeviceKind::cpu;
  const bool wide = item.operands.front().dtype == DType::f64;
  double total = (on_cpu ? 60e3 : 300e3) + op_.work(item) * ((wide ? 3 : 0.5) + (on_cpu ? 2 : 0));
  for (const Placement& placement : placements(item)) {
    if (placement.access == Access::absent) continue;
    const double per_element = is_written(placement.access) ? (wide ? 120 : 35) : 10;
    total += per_element * static_cast<double>(element_count(placement.geometry.shape));
    const auto bytes = static_cast<double>(placement.geometry.span() * size_of(placement.dtype));
    // A giant's memory is filled and scanned by the GPU.
    total += on_cpu || bytes <= 0x1p31 ? bytes : bytes / 100;
  }
  return total + loop_count(item) / 8;
}

void Subject::measure_work() const {
  if (op_.budget_source() != BudgetSource::proven)
    time_user_op(op_, default_case(), *limits_, [this](const Case& item) { validate(item); });
}

const Subject& subject_named(std::string_view target) {
  static std::mutex mutex;
  static std::map<const Target*, Subject> subjects;
  const Target* stand_in = find_stand_in(target);
  const Target& found = stand_in != nullptr ? *stand_in : find_target(target);
  const std::scoped_lock lock(mutex);
  return subjects.try_emplace(&found, found).first->second;
}

void set_dtypes(Case& item, const Signature& signature) {
  for (std::size_t i = 0; i < signature.size(); ++i) item.operands[i].dtype = signature[i];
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
  const Subject& subject = subject_named(name);
  Case item = subject.default_case();
  if (const Json* op = find_field(json, "op");
      op != nullptr && within("op", [&] { return folded(text_from(*op)); }) != item.op) {
    throw InputError(
        fmt::format("op: {} computes {}, not {}", item.target, item.op, quoted_text(text_from(*op))));
  }
  if (const Json* dtype = find_field(json, "dtype")) {
    within("dtype", [&] { set_dtypes(item, subject.parse_signature(text_from(*dtype))); });
  }
  apply_json(with_numbered_attributes(json, subject.op().schema()), item);
  fit_case_to_files(subject, json, item);
  subject.op().complete(item);
  for (std::size_t i = 0; i < item.options.size(); ++i) {
    const OptionSpec& spec = subject.target().options[i];
    std::string& text = item.options[i].value;
    text = within("options: " + spec.name, [&] { return spec.spell(spec.parse(text)); });
  }
  subject.validate(item);
  pin_files(item);
  return item;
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
