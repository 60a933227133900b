#include "findings/summary/coverage.hpp"

#include <set>

#include "check/harness.hpp"

namespace ulpfuzz {
namespace {

constexpr std::size_t kMostReasons = 6;
constexpr std::size_t kLongestReason = 300;
constexpr std::string_view kOtherReasons = "other reasons";

void add_counts(Coverage::Counts& sum, const Coverage::Counts& more) {
  for (const auto& [name, count] : more) sum[name] += count;
}

// Reasons that differ only in their numbers are counted together.
void add_refusals(Coverage::Counts& refusals, const std::string& reason, Index count) {
  const auto wording = [](std::string text) {
    std::erase_if(text, [](char letter) { return letter == ',' || (letter >= '0' && letter <= '9'); });
    return text;
  };
  const auto same =
      std::ranges::find(refusals, wording(reason), [&](const auto& each) { return wording(each.first); });
  refusals[same != refusals.end()           ? same->first
           : refusals.size() < kMostReasons ? reason
                                            : std::string(kOtherReasons)] += count;
}

std::string one_line(const std::string& reason) {
  std::size_t end = std::min({reason.find('\n'), reason.size(), kLongestReason});
  while (end > 0 && end < reason.size() && (reason[end] & 0xc0) == 0x80) --end;  // within a letter of UTF-8
  return end > 0 ? reason.substr(0, end) : "no reason was given";
}

// Ranks a shape by the product of its dims' logarithms, since by the plain product a tall case would beat a
// square one. The dims break ties, so that the order in which cases are counted does not matter.
std::pair<double, std::vector<Index>> largeness(const Coverage::Dims& dims) {
  std::pair<double, std::vector<Index>> rank{dims.empty() ? 0.0 : 1.0, {}};
  for (const auto& dim : dims) {
    rank.first *= std::log2(2 + static_cast<double>(dim.value));
    rank.second.push_back(dim.value);
  }
  return rank;
}

void keep_largest_dims(Coverage& coverage, const Coverage::Dims& largest, const Coverage::Dims& longest) {
  if (largeness(largest) > largeness(coverage.largest)) coverage.largest = largest;
  for (const auto& dim : longest) {
    const auto known = std::ranges::find(coverage.longest, dim.name, &Setting<Index>::name);
    if (known == coverage.longest.end()) {
      coverage.longest.push_back(dim);
    } else {
      known->value = std::max(known->value, dim.value);
    }
  }
}

void count_operands(const Op& op, const Case& test_case, Coverage& coverage) {
  std::set<std::string_view> dtypes;
  std::set<std::string> layouts;
  for (int number = 0; number < op.operand_count(); ++number) {
    if (op.access(test_case, number) == Access::absent) continue;
    const auto& operand = test_case.operands[number];
    const Layout& layout = operand.layout;
    dtypes.insert(name_of(operand.dtype));
    layouts.insert(has_name(layout.order) ? name_of(layout.order) : "permuted");
    if (layout.step > 1) layouts.insert("stepped");
    if (layout.is_padded()) layouts.insert("padded");
    if (layout.offset > 0) layouts.insert("offset");
    if (layout.broadcast != 0) layouts.insert("broadcast");
    if (!operand.memory_of.empty()) layouts.insert("in place");
  }
  if (!test_case.axes.empty()) layouts.insert("rank " + std::to_string(test_case.axes.size()));
  for (const std::string_view name : dtypes) ++coverage.dtypes[std::string(name)];
  for (const std::string& name : layouts) ++coverage.layouts[name];
}

void count_long_dims(const Op& op, const Case& test_case, Coverage::Counts& counts) {
  for (const DimSpec& dim : op.schema().dims) {
    if (dim.default_value > 1 && dim.favourites.empty() && test_case.dim(dim.name) >= Coverage::kLong)
      ++counts[dim.name];
  }
}

}  // namespace

Index Coverage::Verdicts::refused() const {
  Index sum = 0;
  for (const auto& [reason, count] : refusals) sum += count;
  return sum;
}

void Coverage::Verdicts::merge(const Verdicts& other) {
  decided += other.decided;
  undecided += other.undecided;
  add_counts(long_decided, other.long_decided);
  add_counts(long_not_run, other.long_not_run);
  for (const auto& [reason, count] : other.refusals) add_refusals(refusals, reason, count);
}

void Coverage::add(const Case& test_case, const Outcome& outcome, std::string_view size) {
  const Harness& harness = harness_for(test_case.target);
  Signature signature;
  for (const Operand& operand : test_case.operands) signature.push_back(operand.dtype);
  // Sizes that the target was not meant for cannot stand in for those that it was.
  const std::string name = harness.op().is_promised(test_case) ? declared_name(harness, signature) : "";
  Verdicts of_no_declared_dtypes;
  Verdicts& verdicts = name.empty() ? of_no_declared_dtypes : declared[name];
  if (outcome.status != Status::judged) count_long_dims(harness.op(), test_case, verdicts.long_not_run);
  if (outcome.status == Status::out_of_memory) return;
  if (outcome.status == Status::unsupported)
    return add_refusals(verdicts.refusals, one_line(outcome.reason), 1);

  ++sizes[std::string(size)];
  count_operands(harness.op(), test_case, *this);
  const Accuracy& accuracy = outcome.accuracy;
  const bool is_decided =
      outcome.has_defect() || 10 * (accuracy.elements - accuracy.undecided) > accuracy.elements;
  ++(is_decided ? verdicts.decided : verdicts.undecided);
  if (!is_decided) return;
  count_long_dims(harness.op(), test_case, verdicts.long_decided);
  keep_largest_dims(*this, test_case.dims, test_case.dims);
  for (const Placement& placement : harness.placements(test_case)) {
    if (placement.access != Access::absent)
      most_elements = std::max(most_elements, element_count(placement.geometry.stored().shape));
  }
}

void Coverage::merge(const Coverage& other) {
  add_counts(sizes, other.sizes);
  add_counts(dtypes, other.dtypes);
  add_counts(layouts, other.layouts);
  for (const auto& [name, verdicts] : other.declared) declared[name].merge(verdicts);
  keep_largest_dims(*this, other.largest, other.longest);
  most_elements = std::max(most_elements, other.most_elements);
  pairs = std::max(pairs, other.pairs);
  triples = std::max(triples, other.triples);
}

std::string declared_name(const Harness& harness, const std::vector<DType>& dtypes) {
  const std::vector<Signature>& all = harness.signatures();
  const auto found = std::ranges::find(all, dtypes);
  return found == all.end() ? "" : harness.target().dtypes.at(static_cast<std::size_t>(found - all.begin()));
}

}  // namespace ulpfuzz
