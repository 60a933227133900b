#include "findings/known/extreme_hits.hpp"

#include <fmt/format.h>

#include <bit>
#include <cctype>
#include <cmath>

namespace ulpfuzz {
namespace {

constexpr std::size_t kDistinctNumbersKept = 6;
constexpr std::size_t kDistinctWordsKept = 16;

}  // namespace

bool ExtremeHits::add_extreme(const std::string& name, double value, const Hit& hit) {
  if (std::isnan(value)) return false;
  const auto [place, is_first] = extremes_.try_emplace(name, Extreme{value, hit}, Extreme{value, hit});
  auto& [least, greatest] = place->second;
  if (value >= least.value && value <= greatest.value) return is_first;
  (value < least.value ? least : greatest) = {value, hit};
  return true;
}

bool ExtremeHits::add_distinct(const std::string& name, std::string value, std::size_t most, const Hit& hit) {
  std::map<std::string, Hit>& seen = distinct_[name];
  return seen.size() < most && seen.try_emplace(std::move(value), hit).second;
}

bool ExtremeHits::add(const CaseFacts& facts, const Hit& hit) {
  bool is_kept = false;
  for (const auto& [name, value] : facts.numbers) {
    is_kept |= add_extreme(name, value, hit);
    if (name.starts_with("error.") || name.starts_with("worst.")) continue;
    is_kept |= add_distinct(name, fmt::format("{}", value), kDistinctNumbersKept, hit);
    // The roundest size tells whether the bug needs a partial tile.
    if (name.starts_with("dims."))
      is_kept |= add_extreme("tile of " + name, std::countr_zero(static_cast<std::uint64_t>(value)), hit);
  }
  for (const auto& [name, words] : facts.words) {
    std::string value = fmt::format("{}", fmt::join(std::set(words.begin(), words.end()), "\n"));
    // The numbers in a kernel's name are tile sizes, which change with the shape.
    if (name == "kernel")
      std::erase_if(value, [](unsigned char letter) { return std::isdigit(letter) != 0; });
    is_kept |= add_distinct(name, std::move(value), kDistinctWordsKept, hit);
  }
  return is_kept;
}

std::set<ExtremeHits::Hit> ExtremeHits::hits() const {
  std::set<Hit> all;
  for (const auto& [name, ends] : extremes_) all.insert({ends.first.hit, ends.second.hit});
  for (const auto& [name, seen] : distinct_) {
    for (const auto& [value, hit] : seen) all.insert(hit);
  }
  return all;
}

}  // namespace ulpfuzz
