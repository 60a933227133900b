#include "check/user_ops/description.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/case_json.hpp"
#include "core/names.hpp"
#include "kernels/runtime/abi_structs.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kPlainDimSize = 32;

// A repro declares a variable for each operand, beside these.
constexpr std::string_view kNamesInRepros[] = {"after",  "element", "expected", "got",
                                               "result", "right",   "stream",   "workspace"};

void require_of_op(bool condition, const std::string& otherwise) {
  if (!condition) throw InputError(otherwise);
}

std::string checked_name(const char* name, std::string_view what) {
  const std::string_view text = name != nullptr ? name : "";
  require_of_op(
      is_plain_name(text),
      fmt::format("the name of {}, {}, must be in lower case: a letter, then letters, digits and '_'", what,
                  quoted_text(text)));
  return std::string(text);
}

DimSpec read_dim(const ulpfuzz_dim& abi) {
  const std::string name = checked_name(abi.name, "a dim");
  require_of_op(abi.role >= ULPFUZZ_PLAIN_DIM && abi.role <= ULPFUZZ_SUMMED_DIM,
                "dim " + name + " has an unknown role");
  require_of_op(std::min(abi.fallback, abi.usual_largest) >= 0 &&
                    std::max(abi.fallback, abi.usual_largest) <= kLargestDim,
                "the sizes of dim " + name + " must be from 0 to 2^40");
  const Index usual = abi.usual_largest > 0 ? std::min(kPlainDimSize, abi.usual_largest) : kPlainDimSize;
  const DimRole role = abi.role == ULPFUZZ_ROW_DIM      ? DimRole::row
                       : abi.role == ULPFUZZ_SUMMED_DIM ? DimRole::reduction
                                                        : DimRole::other;
  return {name, noun_for(name), abi.fallback > 0 ? abi.fallback : usual, role, abi.usual_largest};
}

AttributeSpec read_attribute(const ulpfuzz_attribute& abi) {
  const Index count = abi.samples != nullptr ? std::max<Index>(abi.sample_count, 0) : 0;
  AttributeSpec spec{
      checked_name(abi.name, "an attribute"), abi.fallback, {abi.samples, abi.samples + count}};
  require_of_op(std::isfinite(spec.default_value) &&
                    std::ranges::all_of(spec.samples, [](double sample) { return std::isfinite(sample); }),
                "the values of attribute " + spec.name + " must be finite");
  return spec;
}

std::vector<AxisFormula> read_shape(const char* shape) {
  std::vector<AxisFormula> axes;
  for (const std::string& axis : split(shape != nullptr ? shape : "", ',')) axes.emplace_back(axis);
  require_of_op(!axes.empty() && std::ssize(axes) <= kMaxRank,
                fmt::format(R"(its shape needs 1 to {} axes, such as "rows, cols"; one number has shape "1")",
                            kMaxRank));
  return axes;
}

void add_operand(const ulpfuzz_operand& abi, OpDescription& op) {
  OperandSpec spec{checked_name(abi.name, "an operand"), static_cast<Access>(abi.access)};
  within("operand " + spec.name, [&] {
    require_of_op(std::ranges::count(kNamesInRepros, spec.name) == 0, "repros use that name; choose another");
    require_of_op(abi.access >= ULPFUZZ_INPUT && abi.access <= ULPFUZZ_IN_PLACE,
                  "it must be an input, an output or in place");
    require_of_op(abi.domain >= ULPFUZZ_ANY_NUMBERS && abi.domain <= ULPFUZZ_INDICES,
                  "its domain is unknown");
    require_of_op(abi.domain == ULPFUZZ_ANY_NUMBERS || is_read(spec.access), "an output has no domain");
    require_of_op(abi.domain != ULPFUZZ_INDICES || spec.access == Access::input,
                  "only an input can hold indices");
    for (const AxisFormula& axis : op.shapes.emplace_back(read_shape(abi.shape)))
      spec.axes.push_back(axis.text());
    if (abi.domain == ULPFUZZ_INDICES)
      spec.label_dim = checked_name(abi.index_dim, "the dim that it indexes");
  });
  spec.takes_any_dtype = true;
  spec.usually_positive = abi.domain == ULPFUZZ_POSITIVE;
  if (abi.domain == ULPFUZZ_LOGITS) spec.content = Content::logits;
  if (abi.domain == ULPFUZZ_INDICES) spec.content = Content::labels;
  op.schema.operands.push_back(std::move(spec));
}

// In the order in which the shapes name them, so that rows come before columns whichever are declared.
void add_dims(const std::vector<DimSpec>& declared, OpDescription& op) {
  std::vector<DimSpec>& dims = op.schema.dims;
  const auto add = [&](const std::string& name) {
    if (std::ranges::count(dims, name, &DimSpec::name) > 0) return;
    const auto given = std::ranges::find(declared, name, &DimSpec::name);
    DimSpec& dim = dims.emplace_back(given != declared.end() ? *given : read_dim({.name = name.c_str()}));
    bool in_an_output = false;
    bool is_indexed = false;
    for (int operand = 0; const OperandSpec& spec : op.schema.operands) {
      in_an_output = (op.has_dim(operand++, name) && is_written(spec.access)) || in_an_output;
      is_indexed = is_indexed || spec.label_dim == name;
    }
    require_of_op(in_an_output || dim.role != DimRole::row, "no output has the row dim " + name);
    require_of_op(!is_indexed || dim.role != DimRole::row, "the row dim " + name + " cannot be indexed");
    if (!in_an_output) dim.role = DimRole::reduction;
  };
  for (const std::vector<AxisFormula>& shape : op.shapes) {
    for (const AxisFormula& axis : shape) std::ranges::for_each(axis.dims(), add);
  }
  for (const OperandSpec& spec : op.schema.operands) {
    if (!spec.label_dim.empty()) add(spec.label_dim);
  }
  for (const DimSpec& dim : declared) {
    require_of_op(std::ranges::count(dims, dim.name, &DimSpec::name) > 0, "no shape has the dim " + dim.name);
    require_of_op(std::ranges::count(declared, dim.name, &DimSpec::name) == 1,
                  "the dim " + dim.name + " is given twice");
  }
  require_of_op(std::ranges::count(dims, 0, &DimSpec::usual_largest) > 0,
                "it needs a dim that may be of any size");
  require_of_op(std::ranges::count(dims, DimRole::row, &DimSpec::role) <= 1,
                "only one dim can be the row dim");
}

void require_distinct_names(const OpSchema& schema) {
  std::set<std::string> seen;
  for (const auto& names : {names_in(schema.operands), names_in(schema.dims), names_in(schema.attributes)}) {
    for (const std::string& name : names)
      require_of_op(seen.insert(name).second, "the name " + name + " is used twice");
  }
}

std::string summary_of(const ulpfuzz_op& abi) {
  const std::string own = abi.summary != nullptr && *abi.summary != '\0' ? abi.summary : "a user's op";
  return own + (abi.budget != nullptr ? " (its budget is its author's)" : " (its budget is an estimate)");
}

}  // namespace

// "rows" counts rows, and "k" counts "k positions".
std::string noun_for(const std::string& axis) {
  if (axis == "cols") return "column";
  if (axis == "batch") return axis;
  const bool is_plural = axis.size() > 3 && axis.ends_with('s') && is_plain_name(axis);
  return is_plural ? axis.substr(0, axis.size() - 1) : axis + " position";
}

void add_derived_dims(OpDescription& op) {
  OpSchema& schema = op.schema;
  for (const std::vector<AxisFormula>& shape : op.shapes) {
    for (const AxisFormula& axis : shape) {
      DimSpec derived{axis.text(), "position", 1};
      for (const std::string& name : axis.dims()) {
        const DimSpec& dim = *std::ranges::find(schema.dims, name, &DimSpec::name);
        require_of_op(dim.role != DimRole::row ||
                          (axis.is_one_dim() && std::ranges::count(shape, name, &AxisFormula::text) == 1),
                      "the row dim " + name + " must be a whole axis, once in a shape");
        if (dim.role == DimRole::reduction) derived.role = dim.role;
        derived.noun = dim.noun;
      }
      if (!axis.is_one_dim() && std::ranges::count(schema.derived_dims, derived.name, &DimSpec::name) == 0)
        schema.derived_dims.push_back(std::move(derived));
    }
  }
}

double OpDescription::elements(const Case& test_case, bool (*is_counted)(Access)) const {
  double total = 0;
  for (std::size_t operand = 0; operand < shapes.size(); ++operand) {
    double count = is_counted(schema.operands[operand].access) ? 1 : 0;
    for (const AxisFormula& axis : shapes[operand])
      count *= static_cast<double>(std::max<Index>(axis.length(test_case), 0));
    total += count;
  }
  return total;
}

Index OpDescription::length_of(const Case& test_case, std::string_view axis) const {
  for (const std::vector<AxisFormula>& shape : shapes) {
    const auto found = std::ranges::find(shape, axis, &AxisFormula::text);
    if (found != shape.end()) return std::max<Index>(found->length(test_case), 0);
  }
  throw std::logic_error(fmt::format("{} has no axis {}", schema.name, axis));
}

void OpDescription::require_lengths(const Case& test_case) const {
  const bool has_results = elements(test_case, is_written) > 0;
  for (const std::vector<AxisFormula>& shape : shapes) {
    for (const AxisFormula& axis : shape) {
      const Index least = has_results || !axis.is_one_dim() ? 1 : 0;
      if (axis.length(test_case) < least) throw InputError(axis.text() + " must be at least 1");
    }
  }
}

bool OpDescription::has_dim(int operand, std::string_view dim) const {
  return std::ranges::any_of(
      shapes[operand], [&](const AxisFormula& axis) { return std::ranges::count(axis.dims(), dim) > 0; });
}

OpDescription read_description(const ulpfuzz_op& abi) {
  OpDescription op{sized_copy(&abi)};
  OpSchema& schema = op.schema;
  schema.name = checked_name(op.abi.name, "an op");
  schema.summary = summary_of(op.abi);
  within("op " + schema.name, [&] {
    require_of_op(op.abi.reference != nullptr, "it has no reference");
    require_of_op(op.abi.budget_scale >= 0 && std::isfinite(op.abi.budget_scale),
                  "its budget_scale must be positive and finite");
    for (const ulpfuzz_operand* operand : items_of(op.abi.operands)) add_operand(sized_copy(operand), op);
    require_of_op(!schema.operands.empty() && is_read(schema.operands.front().access),
                  "its first operand must be an input");
    require_of_op(std::ranges::any_of(schema.operands, is_written, &OperandSpec::access), "it has no output");
    for (const ulpfuzz_attribute* attribute : items_of(op.abi.attributes))
      schema.attributes.push_back(read_attribute(sized_copy(attribute)));
    std::vector<DimSpec> declared;
    for (const ulpfuzz_dim* dim : items_of(op.abi.dims)) declared.push_back(read_dim(sized_copy(dim)));
    add_dims(declared, op);
    add_derived_dims(op);
    require_distinct_names(schema);
  });
  return op;
}

}  // namespace ulpfuzz
