// Poison shows a stray read only if its value reaches a result. Beside a guard page, which is unmapped, any
// stray read faults, as it would for a tensor at the edge of an allocator's segment.
#pragma once

#include <optional>
#include <string_view>

#include "core/tensor.hpp"

namespace ulpfuzz {

// On which side of each operand. The operand keeps its alignment, so up to 255 bytes lie between the two.
enum class GuardPage { after, before };

// The memory that one operand gets, which is a page of a GPU, and the unmapped addresses on each side of it.
constexpr Index kBytesBetweenGuardPages = Index{2} << 20;
constexpr Index kBytesOfAGuardPage = Index{32} << 20;

constexpr std::string_view symptom_of(GuardPage page) {
  return page == GuardPage::after ? "past-end" : "before-start";
}

// That of a crash's symptom, which may have a suffix.
constexpr std::optional<GuardPage> guard_page_in(std::string_view symptom) {
  for (const GuardPage page : {GuardPage::after, GuardPage::before}) {
    if (symptom.starts_with(symptom_of(page))) return page;
  }
  return std::nullopt;
}

constexpr std::string_view describe_stray_access(GuardPage page) {
  return page == GuardPage::after ? "accesses memory past the end of an operand"
                                  : "accesses memory before the start of an operand";
}

}  // namespace ulpfuzz
