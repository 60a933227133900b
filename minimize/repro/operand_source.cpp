#include "minimize/repro/operand_source.hpp"

#include <fmt/format.h>

#include "core/files.hpp"
#include "core/fill.hpp"
#include "core/recipe_catalog.hpp"

namespace ulpfuzz {
namespace {

constexpr std::size_t kLineWidth = 116;
constexpr Index kMostExceptions = 12;
constexpr Index kMostListedBeforeFormula = 16;
constexpr Index kMostListedValues = 4096;
constexpr Index kSmallestGuardBytes = 1024;
constexpr Index kLargestGuardBytes = Index{1} << 20;

bool is_narrow(DType dtype) { return !is_integer(dtype) && size_of(dtype) < 4; }

std::string type_name(DType dtype, DeviceKind device) {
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

// Calls visit(position, bits) until it returns false.
template <class Visit>
void scan_bits(const TensorView& tensor, Visit visit) {
  std::vector<std::uint64_t> bits;
  for (Index first = 0; first < tensor.size(); first += std::ssize(bits)) {
    bits.resize(static_cast<std::size_t>(std::min<Index>(4096, tensor.size() - first)));
    tensor.read_bits(first, bits);
    for (Index i = 0; i < std::ssize(bits); ++i) {
      if (!visit(first + i, bits[i])) return;
    }
  }
}

// True if an element has the dtype's largest magnitude. A recipe saturates there but the cast in a generated
// formula does not, so the formula cannot be used.
bool reaches_the_top(const TensorView& tensor) {
  const Format format = format_of(tensor.dtype);
  bool reached = false;
  scan_bits(tensor, [&](Index /*position*/, std::uint64_t bits) {
    reached = (bits & (format.sign_bit() - 1)) == format.max_finite_bits();
    return !reached;
  });
  return reached;
}

std::string times_power(const std::string& expression, int exponent) {
  return exponent == 0 ? expression : fmt::format("{} * 0x1p{}L", expression, exponent);
}

// A recipe's value for the hash `h`, in long double, so that it is rounded once.
std::optional<std::string> recipe_expression(const Recipe& recipe) {
  const std::string sign = "(h & 1 ? -1 : 1) * ";
  std::string normal = times_power("near_normal(h)", recipe.scale - recipe_detail::kNormalPoint);
  const auto sometimes = [&](const std::string& chosen, const std::string& otherwise) {
    return recipe.one_in <= 1 ? chosen
                              : fmt::format("split_mix(~h) % {} ? {} : {}", recipe.one_in, otherwise, chosen);
  };
  const auto in_binade = [&](const std::string& exponent) {
    return fmt::format("{}ldexpl(h >> 1 | 1ull << 63, {})", sign, exponent);
  };
  switch (recipe.kind) {
    case RecipeKind::normal: return normal;
    case RecipeKind::uniform: return sign + "(" + times_power("(h >> 1)", recipe.scale - 63) + ")";
    case RecipeKind::one_signed: return times_power("(h >> 1)", recipe.scale - 63);
    case RecipeKind::exact:
      return sometimes(
          times_power(fmt::format("{}(1.0L + (h >> 1) % {})", sign, Index{1} << recipe.spread), recipe.scale),
          "0");
    case RecipeKind::large_mean: {
      if (!std::isnormal(value_of(recipe))) return std::nullopt;
      const int exponent = std::ilogb(value_of(recipe)) - recipe_detail::kNormalPoint;
      return fmt::format("{}({} + {})", value_of(recipe) < 0 ? "-" : "",
                         number_literal(std::fabs(value_of(recipe)), DType::f64),
                         times_power(fmt::format("(near_normal(h) >> {})", recipe.spread), exponent));
    }
    case RecipeKind::wide:
      return in_binade(fmt::format("int((split_mix(h) >> 32) * {} >> 32) + {}", 2 * recipe.spread + 1,
                                   recipe.scale - recipe.spread - 63));
    case RecipeKind::outliers:
      return sometimes(in_binade(std::to_string(recipe.scale + recipe.spread - 63)), normal);
    case RecipeKind::labels: return fmt::format("h % {}", recipe.count > 0 ? recipe.count : 2);
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<std::pair<double, std::vector<Index>>> common_value(const TensorView& tensor,
                                                                  Index most_exceptions) {
  const Index most = std::min(most_exceptions, tensor.size() / 4);
  for (Index sample = 0; sample <= most && sample < tensor.size(); ++sample) {
    const std::uint64_t common = tensor.bits_at(coordinates_at(tensor.shape(), sample));
    std::vector<Index> exceptions;
    scan_bits(tensor, [&](Index position, std::uint64_t bits) {
      if (bits != common) exceptions.push_back(position);
      return std::ssize(exceptions) <= most;
    });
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

std::optional<std::string> OperandSource::formula() const {
  std::optional<std::string> value = recipe_expression(operand_.recipe);
  if (!value || operand_.file || !operand_.literal.empty() ||
      std::ssize(operand_.overrides) > kMostExceptions || reaches_the_top(values_) ||
      (is_integer(placement_.dtype) && operand_.recipe.kind != RecipeKind::labels))
    return std::nullopt;
  if (operand_.recipe.sign != Sign::natural)
    value = fmt::format("{}fabsl({})", operand_.recipe.sign == Sign::negative ? "-" : "", *value);
  if (is_narrow(placement_.dtype)) value = "double(" + *value + ")";

  const auto& [shape, strides] = placement_.geometry;
  std::uint64_t key = plan_fill(operand_, seed_, placement_.geometry).key;
  std::string terms;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (operand_.layout.broadcasts(axis)) continue;
    const std::uint64_t weight = axis_weight(shape.rank() - 1 - axis);
    key += weight * static_cast<std::uint64_t>(origin_[axis]);
    if (shape[axis] > 1) terms += fmt::format(" + i{} * {:#x}u", axis, weight);
  }
  return fmt::format("const auto {0}_value = [](std::uint64_t h) {{ return {1}; }};  // {2}\n", name(),
                     narrowed(*value), describe(operand_.recipe)) +
         for_each(fmt::format("{0}_host[@] = {0}_value(split_mix({1:#x}u{2}));", name(), key, terms));
}

std::string OperandSource::assign(const Axes& at) const {
  return fmt::format("{}_host[{}] = {};  // {}\n", name(), lead_ + placement_.geometry.offset_of(at),
                     narrowed(number_literal(values_.at(at), placement_.dtype)), describe_coordinates(at));
}

std::string OperandSource::assign_values(const std::filesystem::path& file, const std::string& common,
                                         const std::vector<Index>& exceptions) const {
  const Axes& shape = placement_.geometry.shape;
  if (!common.empty()) {
    std::string text;
    for (const Index position : exceptions) text += assign(coordinates_at(shape, position));
    return text;
  }
  if (std::optional<std::string> text =
          values_.size() > kMostListedBeforeFormula ? formula() : std::nullopt) {
    for (const Override& entry : operand_.overrides) {
      Axes at = entry.at;
      bool inside = true;
      for (int axis = 0; axis < at.rank(); ++axis) {
        at[axis] = operand_.layout.broadcasts(axis) ? 0 : at[axis] - origin_[axis];
        inside = inside && at[axis] >= 0 && at[axis] < shape[axis];
      }
      if (inside) *text += assign(at);
    }
    return *text;
  }
  if (values_.size() <= kMostListedValues) {
    std::vector<std::string> numbers;
    for (Index position = 0; position < values_.size(); ++position)
      numbers.push_back(number_literal(values_.at_position(position), placement_.dtype));
    const std::string position = index_expression(0, lay_out(shape, {}).strides);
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
  const std::string nan = narrowed(is_integer(placement_.dtype) ? "-1" : "NAN");

  std::string filler = nan;
  std::string assignments;
  if (is_read(placement_.access) && values_.size() > 0) {
    const auto common = common_value(values_, kMostExceptions);
    const std::string value = common ? narrowed(number_literal(common->first, placement_.dtype)) : "";
    if (common && has_gaps) assignments = for_each(fmt::format("{}_host[@] = {};", name(), value));
    if (common && !has_gaps) filler = value;
    assignments += assign_values(file, value, common ? common->second : std::vector<Index>{});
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
  const std::string upload = style_.reuses_memory ? "upload_to(" + name() + "_buffer, " : "upload(";
  if (!style_.named && assignments.empty()) return view(upload + image + ")");
  const std::string host = fmt::format("auto {}_host = {};\n{}", name(), image, assignments);
  if (!style_.named) return host + view(upload + name() + "_host)");
  return host + fmt::format("auto* {0}_memory = {1}{0}_host);\n", name(), upload) + view(name() + "_memory");
}

}  // namespace ulpfuzz
