#include "check/limits/limits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "core/json.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"
#include "reference/op/real_axes.hpp"

namespace ulpfuzz {
namespace {

// No tensor is longer, and products of a size and a small factor still fit in an Index.
constexpr Index kLargestLimit = Index{1} << 56;

constexpr std::string_view kEveryName = "*";

std::vector<Index> powers_of_two_up_to(Index largest) {
  std::vector<Index> powers;
  for (Index power = 1; power <= largest; power *= 2) powers.push_back(power);
  return powers;
}

void require_sizes(const DimLimit& limit) {
  std::vector<Index> numbers = limit.one_of;
  numbers.insert(numbers.end(), {limit.low, limit.multiple_of, std::min(limit.high, kLargestLimit)});
  for (const Index number : numbers) {
    if (number < 0 || number > kLargestLimit)
      throw InputError(fmt::format("{} is not a size from 0 to 2^56", number));
  }
}

bool are_successive_powers(const std::vector<Index>& sizes) {
  return sizes.size() > 4 && std::has_single_bit(static_cast<std::uint64_t>(sizes.front())) &&
         std::ranges::adjacent_find(sizes, [](Index size, Index next) { return next != 2 * size; }) ==
             sizes.end();
}

double attribute_value(const AttributeSpec& spec, const std::string& text) {
  if (!spec.words.empty()) {
    const std::string word = folded(text);
    for (std::size_t number = 0; number < spec.words.size(); ++number) {
      if (word == std::to_string(number)) return static_cast<double>(number);
    }
    return static_cast<double>(find_name("value", word, spec.words));
  }
  const double value = parse_real(text);
  if (!std::isfinite(value)) throw InputError("it must be finite");
  return value;
}

std::string attribute_text(const AttributeSpec& spec, double value) {
  return spec.words.empty() ? fmt::format("{}", value) : spec.words.at(static_cast<std::size_t>(value));
}

}  // namespace

void AllowedSizes::narrow(const DimLimit& limit) {
  require_sizes(limit);
  const auto require = [](bool some_are_left) {
    if (!some_are_left) throw InputError("its limits contradict each other: no size above 0 meets them all");
  };
  if (limit.multiple_of > 1) {
    const Index factor = limit.multiple_of / std::gcd(multiple_, limit.multiple_of);
    require(factor <= kLargestLimit / multiple_);
    multiple_ *= factor;
  }
  low_ = ceil_div(std::max(low_, limit.low), multiple_) * multiple_;
  high_ = std::min(high_, limit.high > 0 ? limit.high : kUnbounded) / multiple_ * multiple_;
  require(low_ <= high_ && high_ > 0);

  if (choices_.empty()) choices_ = limit.one_of;
  if (choices_.empty() && limit.power_of_two) choices_ = powers_of_two_up_to(kLargestLimit);
  if (choices_.empty()) return;
  std::erase_if(choices_, [&](Index size) {
    return size < low_ || size > high_ || size % multiple_ != 0 ||
           (limit.power_of_two && !std::has_single_bit(static_cast<std::uint64_t>(size))) ||
           (!limit.one_of.empty() && std::ranges::count(limit.one_of, size) == 0);
  });
  std::ranges::sort(choices_);
  choices_.erase(std::unique(choices_.begin(), choices_.end()), choices_.end());
  require(!choices_.empty() && choices_.back() > 0);
  low_ = choices_.front();
  high_ = choices_.back();
}

Index AllowedSizes::nearest_above(Index size) const {
  size = std::clamp(size, low_, high_);
  if (!choices_.empty()) return *std::ranges::lower_bound(choices_, size);
  return size + (multiple_ - size % multiple_) % multiple_;
}

Index AllowedSizes::nearest_below(Index size) const {
  size = std::clamp(size, low_, high_);
  if (!choices_.empty()) return *std::prev(std::ranges::upper_bound(choices_, size));
  return size - size % multiple_;
}

Index AllowedSizes::rank_of(Index size) const {
  if (choices_.empty()) return size / multiple_;
  return std::ranges::upper_bound(choices_, size) - std::ranges::upper_bound(choices_, 0);
}

std::optional<Index> AllowedSizes::size_at(Index rank) const {
  if (rank < 0 || rank > rank_of(high_)) return std::nullopt;
  const Index size = choices_.empty() || rank == 0 ? rank * multiple_
                                                   : *(std::ranges::upper_bound(choices_, 0) + (rank - 1));
  return size >= low_ ? std::optional(size) : std::nullopt;
}

std::string AllowedSizes::describe() const {
  if (low_ == high_) return with_commas(low_);
  const bool powers = are_successive_powers(choices_);
  if (!choices_.empty() && !powers) return fmt::format("one of {}", fmt::join(choices_, ", "));
  std::vector<std::string> parts;
  if (powers) parts.emplace_back("a power of two");
  if (!powers && multiple_ > 1) parts.push_back("a multiple of " + with_commas(multiple_));
  const bool has_low = low_ > (powers ? 1 : 0);
  const bool has_high = high_ < kLargestLimit;
  if (has_low && has_high) {
    parts.push_back(fmt::format("from {} to {}", with_commas(low_), with_commas(high_)));
  } else if (has_low || has_high) {
    parts.push_back(has_low ? "at least " + with_commas(low_) : "at most " + with_commas(high_));
  }
  return parts.empty() ? "any size" : fmt::format("{}", fmt::join(parts, ", "));
}

Limits::Limits(const TargetLimits& declared, const OpSchema& op)
    : op_(op),
      leaders_(op.dims.size()),
      sizes_(op.dims.size()),
      limits_dims_(!declared.dims.empty()),
      fixed_(op.attributes.size()),
      omitted_(op.operands.size()),
      axes_(declared.axes) {
  tie_dims(declared.dims);
  for (const DimLimit& limit : declared.dims) {
    for (std::size_t dim = 0; dim < op.dims.size(); ++dim) {
      if (limit.dim == kEveryName || dim == find_name("dim", limit.dim, names_in(op.dims)))
        within("dim " + op.dims[dim].name, [&] { sizes_[leaders_[dim]].narrow(limit); });
    }
  }
  read_attributes(declared.fixed_attributes);
  read_operands(declared);
  for (const std::string& entry : declared.in_place) within("in_place", [&] { read_in_place(entry); });
  if (!axes_.ranks.empty() && !can_have_real_axes(op))
    throw InputError(fmt::format("ranks: the operands of {} have fixed axes", op.name));
}

void Limits::read_in_place(const std::string& entry) {
  const std::vector<std::string> names = split(entry, '=');
  if (names.size() != 2) throw InputError("expected OUTPUT=INPUT, such as out=x, got " + quoted_text(entry));
  const auto& [output, input] =
      in_place_.emplace_back(find_name("operand", names[0], names_in(op_.operands)),
                             find_name("operand", names[1], names_in(op_.operands)));
  const OperandSpec& written = op_.operands[output];
  const OperandSpec& read = op_.operands[input];
  if (written.access != Access::output) throw InputError(written.name + " is not an output");
  if (read.access != Access::input) throw InputError(read.name + " is not an input");
  if (written.axes != read.axes)
    throw InputError(fmt::format("{} and {} have different axes", written.name, read.name));
}

std::optional<std::string> Limits::refusal_of_axes(const Case& test_case) const {
  const RealAxes& axes = test_case.axes;
  if (axes_.ranks.empty())
    return axes.empty() ? std::nullopt : std::optional("it takes only the op's own axes");
  if (std::ranges::count(axes_.ranks, std::ssize(axes.empty() ? test_case.dims : axes)) == 0)
    return fmt::format("it takes only {} axes", fmt::join(axes_.ranks, " or "));
  if (axes.empty()) return std::nullopt;
  const std::string& columns = op_.dims.back().name;
  const auto is_along = [&](const auto& axis) { return axis.name == columns; };
  const auto count = std::ranges::count_if(axes, is_along);
  if (count == 0 || (count > 1 && !axes_.several)) return fmt::format("it takes one axis of {}", columns);
  if (!axes_.any_place && !std::all_of(axes.end() - count, axes.end(), is_along))
    return fmt::format("it takes {} only last", columns);
  return std::nullopt;
}

void Limits::tie_dims(const std::vector<DimLimit>& declared) {
  std::iota(leaders_.begin(), leaders_.end(), 0);
  const auto leader = [&](const std::string& dim) {
    return leaders_[find_name("dim", dim, names_in(op_.dims))];
  };
  for (const DimLimit& limit : declared) {
    if (limit.equal_to.empty()) continue;
    const std::size_t one = leader(limit.dim);
    const std::size_t other = leader(limit.equal_to);
    std::ranges::replace(leaders_, std::max(one, other), std::min(one, other));
  }
}

void Limits::read_attributes(const std::vector<std::string>& entries) {
  const bool fixes_all = std::ranges::count(entries, kEveryName) > 0;
  for (std::size_t attribute = 0; attribute < fixed_.size(); ++attribute) {
    const AttributeSpec& spec = op_.attributes[attribute];
    if (fixes_all || spec.opt_in) fixed_[attribute] = spec.default_value;
  }
  std::map<std::size_t, std::optional<double>> named;
  for (const std::string& entry : entries) {
    if (entry == kEveryName) continue;
    const std::size_t end = entry.find_first_of("=?");
    const std::string name = entry.substr(0, end);
    if (op_.attributes.empty())
      throw InputError(fmt::format("unknown attribute {}; {} has none", quoted_text(name), op_.name));
    const std::size_t attribute = find_name("attribute", name, names_in(op_.attributes));
    const AttributeSpec& spec = op_.attributes[attribute];
    std::optional<double> value;
    if (end == std::string::npos) {
      value = spec.default_value;
    } else if (entry.substr(end) != "?") {
      value = within("attribute " + spec.name, [&] { return attribute_value(spec, entry.substr(end + 1)); });
      built_in_.push_back(attribute);
    }
    if (named.try_emplace(attribute, value).first->second != value)
      throw InputError(fmt::format("attribute {}: its limits contradict each other", spec.name));
    fixed_[attribute] = value;
  }
}

void Limits::read_operands(const TargetLimits& declared) {
  const auto number_of = [&](const std::string& name) {
    return find_name("operand", name.substr(0, name.size() - (name.ends_with('?') ? 1 : 0)),
                     names_in(op_.operands));
  };
  const bool as_usual = std::ranges::count(declared.needed_operands, kEveryName) > 0;
  for (std::size_t operand = 0; operand < omitted_.size(); ++operand) {
    const OperandSpec& spec = op_.operands[operand];
    if (spec.opt_in || (as_usual && spec.optional)) omitted_[operand] = spec.is_usually_omitted();
  }
  std::set<std::size_t> needed;
  for (const std::string& name : declared.needed_operands) {
    if (name == kEveryName) continue;
    const std::size_t operand = number_of(name);
    needed.insert(operand);
    if (op_.operands[operand].optional)
      omitted_[operand] = name.ends_with('?') ? std::nullopt : std::optional(false);
  }
  for (const std::string& name : declared.unused_operands) {
    const std::size_t operand = number_of(name);
    const OperandSpec& spec = op_.operands[operand];
    if (!spec.optional)
      throw InputError(fmt::format("{} cannot be unused, as it is not optional in {}", spec.name, op_.name));
    if (needed.contains(operand)) throw InputError(spec.name + " cannot be both needed and unused");
    omitted_[operand] = true;
  }
}

bool Limits::is_tied(std::size_t dim) const { return std::ranges::count(leaders_, leaders_[dim]) > 1; }

void Limits::set_extent(Case& test_case, std::size_t dim, Index extent) const {
  for (std::size_t other = 0; other < leaders_.size(); ++other) {
    if (leaders_[other] == leaders_[dim]) test_case.dims[other].value = extent;
  }
}

void Limits::snap_dims(Case& test_case) const {
  if (!limits_dims_) return;
  for (std::size_t dim = 0; dim < leaders_.size(); ++dim) {
    Index& leading = test_case.dims[leaders_[dim]].value;
    leading = std::min(leading, test_case.dims[dim].value);
  }
  for (std::size_t dim = 0; dim < leaders_.size(); ++dim)
    test_case.dims[dim].value = sizes(dim).nearest_above(test_case.dims[leaders_[dim]].value);
}

void Limits::snap_settings(Case& test_case) const {
  for (std::size_t attribute = 0; attribute < fixed_.size(); ++attribute)
    test_case.attributes[attribute].value = fixed_[attribute].value_or(test_case.attributes[attribute].value);
  for (std::size_t operand = 0; operand < omitted_.size(); ++operand)
    test_case.operands[operand].omitted = omitted_[operand].value_or(test_case.operands[operand].omitted);
}

bool Limits::knows_attribute(std::string_view name) const {
  const std::size_t attribute = find_name("attribute", name, names_in(op_.attributes));
  return !fixed_[attribute] || std::ranges::count(built_in_, attribute) > 0;
}

std::optional<std::string> Limits::refusal(const Case& test_case) const {
  for (std::size_t dim = 0; limits_dims_ && dim < leaders_.size(); ++dim) {
    const auto& [name, extent] = test_case.dims[dim];
    if (const auto& leader = test_case.dims[leaders_[dim]]; leader.value != extent)
      return fmt::format("{} must equal {}", name, leader.name);
    if (!sizes(dim).allows(extent))
      return fmt::format("{} is {}, and must be {}", name, with_commas(extent), sizes(dim).describe());
  }
  for (std::size_t attribute = 0; attribute < fixed_.size(); ++attribute) {
    const AttributeSpec& spec = op_.attributes[attribute];
    if (const std::optional<double> value = fixed_[attribute];
        value && test_case.attributes[attribute].value != *value)
      return fmt::format("it takes only {} = {}", spec.name, attribute_text(spec, *value));
  }
  for (std::size_t operand = 0; operand < omitted_.size(); ++operand) {
    const Operand& given = test_case.operands[operand];
    if (omitted_[operand] == !given.omitted)
      return fmt::format("it {} {}", given.omitted ? "needs" : "takes no", given.name);
    const auto is_this_pair = [&](const auto& pair) {
      return pair.first == operand && op_.operands[pair.second].name == given.memory_of;
    };
    if (!given.memory_of.empty() && std::ranges::none_of(in_place_, is_this_pair))
      return fmt::format("it does not declare that {} may be in the memory of {}", given.name,
                         given.memory_of);
  }
  return refusal_of_axes(test_case);
}

std::vector<std::string> Limits::describe() const {
  std::vector<std::string> phrases;
  for (std::size_t dim = 0; dim < leaders_.size(); ++dim) {
    if (leaders_[dim] != dim) {
      phrases.push_back(fmt::format("{}: equal to {}", op_.dims[dim].name, op_.dims[leaders_[dim]].name));
    } else if (!sizes_[dim].allows_all()) {
      phrases.push_back(fmt::format("{}: {}", op_.dims[dim].name, sizes_[dim].describe()));
    }
  }
  for (std::size_t attribute = 0; attribute < fixed_.size(); ++attribute) {
    const AttributeSpec& spec = op_.attributes[attribute];
    if (const std::optional<double> value = fixed_[attribute];
        value && !(spec.opt_in && *value == spec.default_value))
      phrases.push_back(spec.name + ": " + attribute_text(spec, *value));
  }
  for (std::size_t operand = 0; operand < omitted_.size(); ++operand) {
    if (const std::optional<bool> omitted = omitted_[operand];
        omitted && !(*omitted && op_.operands[operand].opt_in))
      phrases.push_back(op_.operands[operand].name + (*omitted ? ": never given" : ": always given"));
  }
  if (!axes_.ranks.empty()) phrases.push_back(fmt::format("rank: {}", fmt::join(axes_.ranks, ", ")));
  for (const auto& [output, input] : in_place_)
    phrases.push_back(op_.operands[output].name + ": may overwrite " + op_.operands[input].name);
  return phrases;
}

}  // namespace ulpfuzz
