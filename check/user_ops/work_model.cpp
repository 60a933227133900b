#include "check/user_ops/work_model.hpp"

#include <bit>

namespace ulpfuzz {
namespace {

// Sets of dims are enumerated. With more dims than this, all are taken to multiply.
constexpr std::size_t kMostDimsModelled = 14;

constexpr Index kShortExtent = 4;
constexpr Index kFirstProbe = 128;
constexpr Index kLongestPairProbe = 2048;
constexpr Index kLongestLoneProbe = 8192;
constexpr Index kProbeStep = 4;

// Seconds. A call shorter than the first is mostly overhead; after one as long as the second, probing stops.
constexpr double kShortestTelling = 0.5e-3;
constexpr double kLongEnough = 30e-3;

// The ratio of the measured time to the time expected if two dims' work only added up. It is at most 1 if the
// work adds, and at least 4 if it multiplies, so this threshold lies between.
constexpr double kSignOfAProduct = 2.5;

constexpr std::uint64_t bit_of(std::size_t dim) { return std::uint64_t{1} << dim; }

// Times the reference with some dims long and the others short.
class GrowthProbe {
 public:
  GrowthProbe(Case usual, const Limits& limits, const WorkModel::Timer& timer)
      : short_(std::move(usual)), limits_(limits), timer_(timer) {
    for (std::size_t dim = 0; dim < short_.dims.size(); ++dim)
      set(short_, dim, std::min(short_.dims[dim].value, kShortExtent));
  }

  // Whether the work grows with the product of two dims, or with the square of one that is given twice.
  // Returns nothing if the timing fails.
  std::optional<bool> multiply(std::size_t one, std::size_t other, Index longest) const {
    for (Index extent = kFirstProbe; extent <= longest; extent *= kProbeStep) {
      const std::optional<double> joint = seconds(one, extent, other, extent, 1);
      if (!joint) return std::nullopt;
      if (*joint < kShortestTelling) continue;
      constexpr int kRepeats = 3;
      const auto first = one == other ? seconds(one, extent / kProbeStep, one, extent / kProbeStep, kRepeats)
                                      : seconds(one, extent, one, extent, kRepeats);
      const auto second = one == other ? first : seconds(other, extent, other, extent, kRepeats);
      if (!first || !second) return std::nullopt;
      const double if_added = one == other ? kProbeStep * *first : *first + *second;
      // A first call can be slow for other reasons, such as new memory.
      if (*joint > kSignOfAProduct * if_added &&
          seconds(one, extent, other, extent, kRepeats - 1) > kSignOfAProduct * if_added)
        return true;
      if (if_added > kLongEnough) break;
    }
    return false;
  }

 private:
  void set(Case& test_case, std::size_t dim, Index extent) const {
    limits_.set_extent(test_case, dim, limits_.sizes(dim).nearest_above(extent));
  }

  // The shortest time of `calls` calls.
  std::optional<double> seconds(std::size_t one, Index its_extent, std::size_t other, Index other_extent,
                                int calls) const {
    Case test_case = short_;
    set(test_case, one, its_extent);
    set(test_case, other, other_extent);
    std::optional<double> least = timer_(test_case);
    while (least && --calls > 0) least = std::min(least, timer_(test_case));
    return least;
  }

  Case short_;
  const Limits& limits_;
  const WorkModel::Timer& timer_;
};

}  // namespace

WorkModel::WorkModel(const OpDescription& op) : op_(op) {
  const std::vector<DimSpec>& dims = op.schema.dims;
  if (dims.size() > kMostDimsModelled) return;
  const auto dims_of = [&](const AxisFormula& axis) {
    DimSet set = 0;
    for (const std::string& name : axis.dims())
      set |= bit_of(static_cast<std::size_t>(std::ranges::find(dims, name, &DimSpec::name) - dims.begin()));
    return set;
  };
  in_one_operand_.resize(dims.size());
  in_one_axis_.resize(dims.size());
  for (const std::vector<AxisFormula>& shape : op.shapes) {
    DimSet of_operand = 0;
    for (const AxisFormula& axis : shape) of_operand |= dims_of(axis);
    for (const AxisFormula& axis : shape) {
      const DimSet of_axis = dims_of(axis);
      for (std::size_t dim = 0; dim < dims.size(); ++dim) {
        if ((of_axis & bit_of(dim)) == 0) continue;
        in_one_operand_[dim] |= of_operand & ~of_axis;
        in_one_axis_[dim] |= of_axis & ~bit_of(dim);
      }
    }
  }
  innermost_ = dims_of(op.shapes.front().back());
  assumed_ = nests_of({in_one_operand_, std::vector<DimSet>(dims.size())});
}

std::vector<WorkModel::Nest> WorkModel::nests_of(const Links& links) {
  const std::size_t count = links.all.size();
  std::vector<Nest> nests;
  for (DimSet set = 1; set < bit_of(count); ++set) {
    Nest nest{set};
    bool is_whole_nest = true;
    for (std::size_t dim = 0; dim < count && is_whole_nest; ++dim) {
      const bool is_member = (set & bit_of(dim)) != 0;
      const bool multiplies_all = (set & ~bit_of(dim) & ~links.all[dim]) == 0;
      is_whole_nest = is_member == multiplies_all;
      if (!is_member) continue;
      nest.squared |= links.all[dim] & bit_of(dim);
      nest.has_intermediates = nest.has_intermediates || (links.hidden[dim] & set) != 0;
    }
    if (is_whole_nest) nests.push_back(nest);
  }
  return nests;
}

WorkModel::Links WorkModel::measured_links(const Case& usual, const Limits& limits,
                                           const Timer& timer) const {
  const OpSchema& schema = op_.schema;
  const GrowthProbe probe(usual, limits, timer);
  const auto longest = [&](std::size_t dim) {
    const Index cap = schema.dims[dim].usual_largest;
    return std::min(limits.sizes(dim).largest(), cap > 0 ? cap : kLongestLoneProbe);
  };
  const auto is_indexed = [&](std::size_t dim) {
    return std::ranges::count(schema.operands, schema.dims[dim].name, &OperandSpec::label_dim) > 0;
  };
  Links links{in_one_operand_, std::vector<DimSet>(schema.dims.size())};
  for (std::size_t one = 0; one < schema.dims.size(); ++one) {
    for (std::size_t other = one; other < schema.dims.size(); ++other) {
      if ((in_one_operand_[one] & bit_of(other)) != 0) continue;
      const Index reach =
          std::min({longest(one), longest(other), one == other ? kLongestLoneProbe : kLongestPairProbe});
      const bool can_tell = reach >= kLongestPairProbe && !limits.is_tied(one) && !limits.is_tied(other);
      const std::optional<bool> measured = can_tell ? probe.multiply(one, other, reach) : std::nullopt;
      if (!measured.value_or(one != other && !is_indexed(one) && !is_indexed(other))) continue;
      const bool is_hidden = (in_one_axis_[one] & bit_of(other)) == 0 && (measured || limits.is_tied(one));
      for (const auto& [from, to] : {std::pair(one, other), std::pair(other, one)}) {
        links.all[from] |= bit_of(to);
        if (is_hidden) links.hidden[from] |= bit_of(to);
      }
    }
  }
  return links;
}

void WorkModel::measure(const Case& usual, const Limits& limits, const Timer& timer) {
  if (assumed_.empty()) return;
  std::call_once(once_, [&] {
    measured_ = nests_of(measured_links(usual, limits, timer));
    is_measured_ = true;
  });
}

WorkModel::Estimate WorkModel::estimate(const Case& test_case) const {
  const auto product = [&](DimSet set) {
    double total = 1;
    for (; set != 0; set &= set - 1)
      total *= static_cast<double>(test_case.dims[std::countr_zero(set)].value);
    return total;
  };
  Estimate sum;
  if (assumed_.empty()) {
    sum.terms = 1;
    for (const auto& dim : test_case.dims) sum.terms *= static_cast<double>(dim.value);
  }
  for (const Nest& nest : is_measured_ ? measured_ : assumed_) {
    sum.terms += product(nest.dims) * product(nest.squared);
    // The innermost dim is the one that a matrix product sums away.
    if (nest.has_intermediates)
      sum.intermediates += product(nest.dims & ~(innermost_ & ~nest.squared)) * product(nest.squared);
  }
  return sum;
}

}  // namespace ulpfuzz
