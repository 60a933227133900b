#include "minimize/repro/operand_source.hpp"

#include <fmt/format.h>

#include "core/files.hpp"
#include "core/fill.hpp"
#include "core/recipe_catalog.hpp"

namespace ulpfuzz {
namespace {

constexpr std::size_t kLineWidth = 116;
constexpr Index kMostExceptions = 12;
constexpr Index kMostListedBeforeRecipe = 16;
constexpr Index kMostListedValues = 4096;
constexpr Index kBitsReadAtOnce = 4096;
constexpr Index kSmallestGuardBytes = 1024;
constexpr Index kLargestGuardBytes = Index{1} << 20;

bool is_narrow(DType dtype) { return !is_integer(dtype) && size_of(dtype) < 4; }

std::string type_name(DType dtype, DeviceKind device) {
  if (names_of(dtype).cuda.empty()) return fmt::format("Coded<ulpfuzz::DType::{}>", name_of(dtype));
  if (device == DeviceKind::gpu || !is_narrow(dtype)) return std::string(names_of(dtype).cuda);
  return fmt::format("NarrowFloat<std::uint{}_t, {}, {}>", 8 * size_of(dtype), format_of(dtype).exponent_bits,
                     format_of(dtype).fraction_bits);
}

std::string braced(const Axes& axes) {
  return fmt::format("{{{}}}", fmt::join(axes.begin(), axes.end(), ", "));
}

Index guard_elements(const Placement& placement) {
  const Index width = size_of(placement.dtype);
  const Index bytes =
      std::clamp(placement.geometry.span() * width / 16, kSmallestGuardBytes, kLargestGuardBytes);
  return ceil_div(bytes, kBaseAlignment) * kBaseAlignment / width;
}

// An initializer that gives the same plan in a repro, which has the text of core/fill_plan.hpp.
std::string plan_literal(const FillPlan& plan) {
  const auto& [kind, sign, scale, spread, axis, one_in, value_bits, count, pattern] = plan.recipe;
  std::vector<std::string> axes;
  for (const auto& [extent, stride, weight, pair_weight, first, is_across] : std::span(plan.axes, plan.rank))
    axes.push_back(fmt::format("{{{}, {}, {:#x}u, {:#x}u, {}, {}}}", extent, stride, weight, pair_weight,
                               first, is_across));
  std::vector<std::string> mask;
  for (const auto& [name, field] : kMaskFields) {
    if (pattern.*field != MaskPattern{}.*field) mask.push_back(fmt::format(".{} = {}", name, pattern.*field));
  }
  const std::string recipe = fmt::format(
      ".kind = ulpfuzz::RecipeKind::{}, .sign = ulpfuzz::Sign::{}, .scale = {}, .spread = {}, .axis = {}, "
      ".one_in = {}, .value_bits = {:#x}u, .count = {}, .pattern = {{{}}}",
      info_of(kind).name, name_of(sign), scale, spread, axis, one_in, value_bits, count,
      fmt::join(mask, ", "));
  return fmt::format(
      "{{\n    .recipe = {{{}}},\n    .dtype = ulpfuzz::DType({}), .key = {:#x}u, .count = {}, .rank = {},\n"
      "    .axes = {{{}}}}}",
      recipe, static_cast<int>(plan.dtype), plan.key, plan.count, plan.rank, fmt::join(axes, ", "));
}

}  // namespace

std::optional<std::pair<double, std::vector<Index>>> common_value(const TensorView& tensor,
                                                                  Index most_exceptions) {
  const Index most = std::min(most_exceptions, tensor.size() / 4);
  for (Index sample = 0; sample <= most && sample < tensor.size(); ++sample) {
    const std::uint64_t common = tensor.bits_at(coordinates_at(tensor.shape(), sample));
    std::vector<Index> exceptions;
    std::vector<std::uint64_t> bits;
    for (Index first = 0; first < tensor.size() && std::ssize(exceptions) <= most; first += kBitsReadAtOnce) {
      bits.resize(static_cast<std::size_t>(std::min(kBitsReadAtOnce, tensor.size() - first)));
      tensor.read_bits(first, bits);
      for (Index i = 0; i < std::ssize(bits); ++i) {
        if (bits[i] != common) exceptions.push_back(first + i);
      }
    }
    if (std::ssize(exceptions) <= most) return std::pair(decode(tensor.dtype, common), exceptions);
  }
  return std::nullopt;
}

std::string number_literal(double value, DType dtype) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value > 0 ? "INFINITY" : "-INFINITY";
  if (value == std::floor(value) && std::fabs(value) < 1e9) return fmt::format("{:.1f}", value);
  for (int digits = 1; digits < 10 && dtype != DType::f64 && !is_integer(dtype); ++digits) {
    const double shorter = std::strtod(fmt::format("{:.{}g}", value, digits).c_str(), nullptr);
    if (round_to(dtype, shorter) == value && std::fabs(shorter) <= max_finite(dtype))
      return fmt::format("{:#}", shorter);
  }
  return fmt::format("{:#}", value);
}

std::string wrapped(std::string_view code, int indent) {
  std::string text;
  for (std::size_t at = 0, end = 0; at < code.size(); at = end + 1) {
    end = std::min(code.find('\n', at), code.size());
    std::string line = std::string(static_cast<std::size_t>(indent), ' ').append(code.substr(at, end - at));
    const bool may_break = line.find('"') == std::string::npos && line.find("//") == std::string::npos;
    const std::string margin(std::min(line.find_first_not_of(' '), line.size()) + 4, ' ');
    while (may_break && line.size() > kLineWidth) {
      const std::size_t comma = line.rfind(", ", kLineWidth);
      if (comma == std::string::npos) break;
      text.append(line, 0, comma + 1) += '\n';
      line.replace(0, comma + 2, margin);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

OperandSource::OperandSource(const Operand& operand, std::uint64_t seed, const Placement& placement,
                             const TensorView& values, const Axes& origin, OperandStyle style)
    : operand_(operand),
      seed_(seed),
      placement_(placement),
      values_(values),
      origin_(origin),
      style_(style),
      type_(type_name(placement.dtype, style.device)),
      guard_(style.guarded ? guard_elements(placement) : 0),
      lead_(guard_ + placement.offset) {}

std::string OperandSource::widened(const std::string& element) const {
  return is_narrow(placement_.dtype) ? "float(" + element + ")" : element;
}

std::string OperandSource::narrowed(const std::string& number) const {
  return is_narrow(placement_.dtype) || is_integer(placement_.dtype) ? type_ + "(" + number + ")" : number;
}

std::string OperandSource::index_expression(Index start, const Axes& strides) const {
  std::vector<std::string> terms;
  if (start != 0) terms.push_back(std::to_string(start));
  for (int axis = 0; axis < strides.rank(); ++axis) {
    if (placement_.geometry.shape[axis] == 1 || placement_.geometry.strides[axis] == 0) continue;
    terms.push_back(strides[axis] == 1 ? fmt::format("i{}", axis)
                                       : fmt::format("i{} * {}", axis, strides[axis]));
  }
  return terms.empty() ? "0" : fmt::format("{}", fmt::join(terms, " + "));
}

std::string OperandSource::for_each(std::string_view statement) const {
  const auto& [shape, strides] = placement_.geometry;
  if (element_count(shape) == 0) return "";
  std::string text;
  std::string margin;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1 || strides[axis] == 0) continue;
    text += fmt::format("{0}for (std::int64_t i{1} = 0; i{1} < {2}; ++i{1})\n", margin, axis, shape[axis]);
    margin += "  ";
  }
  text += margin;
  for (const char letter : statement)
    text += letter == '@' ? index_expression(lead_, strides) : std::string{letter};
  return text + "\n";
}

std::string OperandSource::fill_by_recipe() const {
  const Axes& shape = placement_.geometry.shape;
  std::string text =
      fmt::format("// {}\nfill_by_recipe(&{}_host[{}], {});\n", describe(operand_.recipe), name(), lead_,
                  plan_literal(plan_fill(operand_, seed_, placement_.geometry, origin_)));
  for (const Override& entry : operand_.overrides) {
    Axes at = entry.at;
    bool inside = true;
    for (int axis = 0; axis < at.rank(); ++axis) {
      at[axis] = operand_.layout.broadcasts(axis) ? 0 : at[axis] - origin_[axis];
      inside = inside && at[axis] >= 0 && at[axis] < shape[axis];
    }
    if (inside) text += assign(at);
  }
  return text;
}

std::string OperandSource::assign(const Axes& at) const {
  return fmt::format("{}_host[{}] = {};  // {}\n", name(), lead_ + placement_.geometry.offset_of(at),
                     narrowed(number_literal(values_.at(at), placement_.dtype)), describe_coordinates(at));
}

std::string OperandSource::assign_values(const std::filesystem::path& file) const {
  const bool follows_recipe =
      !operand_.file && operand_.literal.empty() && std::ssize(operand_.overrides) <= kMostExceptions;
  if (follows_recipe && values_.size() > kMostListedBeforeRecipe) return fill_by_recipe();
  if (values_.size() <= kMostListedValues) {
    std::vector<std::string> numbers;
    for (Index position = 0; position < values_.size(); ++position)
      numbers.push_back(number_literal(values_.at_position(position), placement_.dtype));
    const std::string position = index_expression(0, lay_out(placement_.geometry.shape, {}).strides);
    return fmt::format("const double {}_values[] = {{{}}};\n", name(), fmt::join(numbers, ", ")) +
           for_each(fmt::format("{}_host[@] = {};", name(),
                                narrowed(fmt::format("{}_values[{}]", name(), position))));
  }
  std::string bytes(static_cast<std::size_t>(placement_.geometry.span() * size_of(placement_.dtype)), '\0');
  copy_elements(values_, {placement_.dtype, placement_.geometry, reinterpret_cast<std::byte*>(bytes.data())});
  write_file_atomically(file, bytes);
  return fmt::format("const auto {}_file = read_elements<{}>(\"{}\", {});\n", name(), type_,
                     file.filename().string(), placement_.geometry.span()) +
         for_each(fmt::format("{0}_host[@] = {0}_file[{1}];", name(),
                              index_expression(0, placement_.geometry.strides)));
}

std::string OperandSource::declare(const std::filesystem::path& file) const {
  const Geometry& geometry = placement_.geometry;
  const Index total = lead_ + geometry.span() + guard_;
  const bool has_gaps = total > element_count(geometry.stored().shape);

  std::string filler = narrowed(is_integer(placement_.dtype) ? "-1" : "NAN");
  std::string assignments;
  const bool has_values = is_read(placement_.access) && values_.size() > 0;
  if (const auto common = has_values ? common_value(values_, kMostExceptions) : std::nullopt) {
    const std::string value = narrowed(number_literal(common->first, placement_.dtype));
    if (has_gaps) assignments = for_each(fmt::format("{}_host[@] = {};", name(), value));
    if (!has_gaps) filler = value;
    for (const Index position : common->second)
      assignments += assign(coordinates_at(geometry.shape, position));
  } else if (has_values) {
    assignments = assign_values(file);
  }
  const std::string image = style_.guarded
                                ? fmt::format("with_garbage<{}>({}, {})", type_, total,
                                              is_written(placement_.access) ? "old_output" : "padding")
                                : fmt::format("std::vector<{}>({}, {})", type_, total, filler);
  const auto view = [&](const std::string& memory) {
    return fmt::format("const View {}{{{}{}, {}, {}}};\n", name(), memory,
                       lead_ > 0 ? fmt::format(" + {}", lead_) : "", braced(geometry.shape),
                       braced(geometry.strides));
  };
  std::string upload = style_.reuses_memory ? "upload_to(" + name() + "_buffer, " : "upload(";
  if (style_.guard_page)
    upload = fmt::format("upload_beside_guard_page(/*is_after=*/{}, ", style_.guard_page == GuardPage::after);
  if (!style_.named && assignments.empty()) return view(upload + image + ")");
  const std::string host = fmt::format("auto {}_host = {};\n{}", name(), image, assignments);
  if (!style_.named) return host + view(upload + name() + "_host)");
  return host + fmt::format("auto* {0}_memory = {1}{0}_host);\n", name(), upload) + view(name() + "_memory");
}

}  // namespace ulpfuzz
