#include "reference/ops/packed_sequences.hpp"

#include <fmt/core.h>

#include <limits>

#include "core/error.hpp"
#include "core/random.hpp"

namespace ulpfuzz::ops {
namespace {

using Offsets = std::vector<double>;

constexpr Index kMostSequencesDrawn = 40;
constexpr std::array kOffsetsAndDims{std::pair("cu_seqlens_q", "queries"), std::pair("cu_seqlens_k", "keys")};

bool are_offsets(const Offsets& offsets, Index total) {
  return offsets.size() >= 2 && offsets.front() == 0 && offsets.back() == static_cast<double>(total) &&
         std::ranges::all_of(offsets, [](double each) { return each == std::floor(each); }) &&
         std::ranges::is_sorted(offsets);
}

// Beside ordinary sequences come empty ones, ones of one token, and ones of whole tiles.
Offsets draw_offsets(Index sequences, Index total, Random& random) {
  std::vector<Index> ends{total};
  while (std::ssize(ends) < sequences) ends.push_back(random.between(0, total));
  std::ranges::sort(ends);
  Offsets offsets{0};
  Index first = 0;
  for (const Index end : ends) {
    const Index length = end - first;
    const Index tile = random.pick<Index>({16, 32, 64, 128});
    first +=
        random.pick({length, length, length, length, length, length < tile ? length : length / tile * tile,
                     std::min<Index>(length, 1), Index{0}});
    offsets.push_back(static_cast<double>(first));
  }
  offsets.back() = static_cast<double>(total);
  return offsets;
}

// Most often a sequence's keys are its queries, after those that a cache holds.
Offsets draw_offsets_of_keys(const Offsets& of_queries, Index queries, Index keys, Random& random) {
  const Index sequences = std::ssize(of_queries) - 1;
  if (keys < queries || random.chance(0.25)) return draw_offsets(sequences, keys, random);
  Offsets offsets = draw_offsets(sequences, keys - queries, random);
  std::ranges::transform(offsets, of_queries, offsets.begin(), std::plus<>{});
  return offsets;
}

}  // namespace

void validate_packing(const Case& test_case) {
  const bool has_own_keys = !test_case.operand("cu_seqlens_k").omitted;
  if (!is_packed(test_case)) {
    if (has_own_keys) throw InputError("cu_seqlens_k needs cu_seqlens_q");
    return;
  }
  if (test_case.dim("batch") != 1) throw InputError("with packed sequences, batch must be 1");
  if (!has_own_keys && test_case.dim("keys") != test_case.dim("queries"))
    throw InputError("keys must equal queries, unless cu_seqlens_k is given too");
  for (const auto& [name, dim] : kOffsetsAndDims) {
    const Operand& operand = test_case.operand(name);
    const Index total = test_case.dim(dim);
    if (operand.omitted) continue;
    if (!are_offsets(operand.literal, total) || !operand.overrides.empty()) {
      throw InputError(fmt::format(
          "{} must be a list of whole numbers that rise from 0 to {}, which is {}, with no overrides", name,
          dim, total));
    }
    if (operand.dtype == DType::i32 && total > std::numeric_limits<std::int32_t>::max())
      throw InputError(fmt::format("{} is too large for the i32 of {}", dim, name));
  }
}

void complete_packing(Case& test_case) {
  if (!is_packed(test_case)) return;
  Random random(hash_text("offsets", test_case.seed));
  const auto lacks_values = [](const Operand& each) { return !each.omitted && each.literal.empty(); };
  Operand& of_queries = test_case.operand("cu_seqlens_q");
  Operand& of_keys = test_case.operand("cu_seqlens_k");
  const Index queries = test_case.dim("queries");
  if (lacks_values(of_queries)) {
    const Index drawn = random.chance(0.1)
                            ? 1
                            : random.log_between(2, std::clamp<Index>(queries / 2, 3, kMostSequencesDrawn));
    const bool follows_keys = !of_keys.omitted && of_keys.literal.size() >= 2;
    of_queries.literal =
        draw_offsets(follows_keys ? std::ssize(of_keys.literal) - 1 : drawn, queries, random);
  }
  if (lacks_values(of_keys) && of_queries.literal.size() >= 2)
    of_keys.literal = draw_offsets_of_keys(of_queries.literal, queries, test_case.dim("keys"), random);
}

void repair_packing(Case& test_case) {
  Operand& of_queries = test_case.operand("cu_seqlens_q");
  Operand& of_keys = test_case.operand("cu_seqlens_k");
  if (is_packed(test_case)) {
    test_case.dim("batch") = 1;
    Index& keys = test_case.dim("keys");
    Index& queries = test_case.dim("queries");
    if (of_keys.omitted) keys = queries = std::min(keys, queries);
  } else {
    of_keys.omitted = true;
  }
  for (const auto& [name, dim] : kOffsetsAndDims) {
    Operand& operand = test_case.operand(name);
    operand.layout = {};
    if (operand.omitted || !are_offsets(operand.literal, test_case.dim(dim))) operand.literal.clear();
  }
  if (of_keys.literal.size() != of_queries.literal.size()) of_keys.literal.clear();
}

}  // namespace ulpfuzz::ops
