#include "reference/judge/bad_region.hpp"

#include <fmt/format.h>

#include <utility>

#include "core/quantity.hpp"

namespace ulpfuzz {
namespace {

// A wrong element can land on its true value by chance.
constexpr double kNearlyAll = 0.95;

// Counts from 1, as people do. Empty if the axis tells nothing.
std::string describe_axis(const std::vector<bool>& touched, const std::string& noun) {
  const Index extent = std::ssize(touched);
  const Index count = std::count(touched.begin(), touched.end(), true);
  if (count == extent) return "";
  const Index first = std::find(touched.begin(), touched.end(), true) - touched.begin() + 1;
  const Index last = extent - (std::find(touched.rbegin(), touched.rend(), true) - touched.rbegin());
  if (count == 1) return fmt::format("{} {} of {}", noun, with_commas(first), with_commas(extent));

  const std::string plural = noun + (noun.ends_with("ch") ? "es" : "s");
  const auto nearly_all_of = [&](Index whole) {
    return static_cast<double>(count) >= kNearlyAll * static_cast<double>(whole);
  };
  if (first == 1 && nearly_all_of(extent) && count < last) return "nearly all " + plural;
  if (first > 1 && count == extent - first + 1)
    return fmt::format("all {} from {} on", plural, with_commas(first));
  if (first > 1 && count < last - first + 1 && nearly_all_of(extent - first + 1)) {
    return fmt::format("nearly all {} from {} on", plural, with_commas(first));
  }
  if (count == last - first + 1) {
    return fmt::format("{} {} to {} of {}", plural, with_commas(first), with_commas(last),
                       with_commas(extent));
  }
  return fmt::format("{} of the {} from {} to {}", with_commas(count), plural, with_commas(first),
                     with_commas(last));
}

}  // namespace

void BadRegion::add(const Positions& positions, const Axes& shape, const Axes& origin) {
  if (positions.stretches().empty()) return;
  if (touched_.empty()) {
    for (const Index extent : shape_) touched_.emplace_back(static_cast<std::size_t>(extent));
  }
  const int last = shape.rank() - 1;
  Index previous = 0;
  Axes at = Axes::zeros(shape.rank());
  for (auto [position, count] : positions.stretches()) {
    count_ += count;
    while (count > 0 && last >= 0) {
      Index carry = position - std::exchange(previous, position);
      for (int axis = last; axis >= 0; --axis) {
        at[axis] += carry;
        carry = at[axis] < shape[axis] ? 0 : at[axis] / shape[axis];
        at[axis] -= carry * shape[axis];
        touched_[axis][origin[axis] + at[axis]] = true;
      }
      const Index length = std::min(count, shape[last] - at[last]);
      const auto start = touched_[last].begin() + origin[last] + at[last];
      std::fill(start, start + length, true);
      position += length;
      count -= length;
    }
  }
}

void BadRegion::describe(const Op& op, int operand, Violation& violation) const {
  violation.operand = op.schema().operands[operand].name;
  violation.bad_elements = count_;
  violation.elements = element_count(shape_);
  std::vector<std::string> parts;
  for (int axis = 0; axis < std::ssize(touched_); ++axis) {
    std::string part = describe_axis(touched_[axis], op.dim_on(operand, axis).noun);
    if (!part.empty()) parts.push_back(std::move(part));
  }
  if (parts.empty()) parts.emplace_back(count_ == violation.elements ? "everywhere" : "scattered throughout");
  violation.where = fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace ulpfuzz
