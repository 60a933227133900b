#include "reference/judge/group_verdict.hpp"

#include <algorithm>
#include <array>

namespace ulpfuzz {
namespace {

template <class Real>
struct GroupMember {
  Expected<Real> expected;
  Real excess;
};

// Elements whose true values all but agree, as those of equal rows do, may have the very same error.
template <class Real>
Index count_independent(std::span<GroupMember<Real>> members) {
  std::ranges::sort(members, {}, [](const auto& member) { return std::fabs(member.expected.value); });
  Index count = 0;
  Real last = -std::numeric_limits<Real>::infinity();
  for (const auto& [expected, excess] : members) {
    if (std::fabs(expected.value) - last <= expected.typical / 4) continue;
    last = std::fabs(expected.value);
    ++count;
  }
  return count;
}

}  // namespace

template <class Real>
Verdict judge_group(const ElementRule<Real>& rule, const double* outputs, ExpectedColumns<Real> expected,
                    Index count) {
  std::array<GroupMember<Real>, kGroupElements> room;
  std::size_t size = 0;
  Real over_typical = 0;
  for (Index i = 0; i < count; ++i) {
    const Expected<Real> each = expected[i];
    if (!counts_in_group(outputs[i], each)) continue;
    const auto measure = rule.measure(outputs[i], each);
    if (measure.verdict == Verdict::outside_budget) continue;
    const Real excess = greater<Real>(0, measure.error - measure.rounding - each.ref_error);
    room[size++] = {each, excess};
    over_typical += (excess / each.typical) * (excess / each.typical);
  }
  if (over_typical <= static_cast<Real>(size)) return Verdict::pass;

  const std::span members(room.data(), size);
  const Index independent = count_independent(members);
  Real errors = 0;
  Real gross = 0;
  for (const auto& [each, excess] : members) {
    const Real limit = group_limit(each, independent);
    errors += (excess / limit) * (excess / limit);
    gross += (rule.gross_error(each.value) / limit) * (rule.gross_error(each.value) / limit);
  }
  if (errors <= static_cast<Real>(size)) return Verdict::pass;
  return errors > gross ? Verdict::above_typical : Verdict::over_threshold;
}

template Verdict judge_group(const ElementRule<double>&, const double*, ExpectedColumns<double>, Index);
template Verdict judge_group(const ElementRule<long double>&, const double*, ExpectedColumns<long double>,
                             Index);

}  // namespace ulpfuzz
