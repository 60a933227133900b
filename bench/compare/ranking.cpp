#include "bench/compare/ranking.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "bench/compare/comparison.hpp"

namespace ulpfuzz::bench {
namespace {

void sort_and_mark_front(std::vector<Entry>& entries) {
  const auto place = [](const Entry& entry) {
    return std::pair(entry.row->timing->seconds, entry.row->errors->mean_ulp);
  };
  std::ranges::stable_sort(entries, {}, place);
  const Entry* best = nullptr;
  for (Entry& entry : entries) {
    entry.on_front =
        best == nullptr || place(entry).second < place(*best).second || place(entry) == place(*best);
    if (entry.on_front) best = &entry;
  }
}

using ContenderName = std::tuple<std::size_t, std::string_view, std::string_view>;

ContenderName name_in(std::size_t file, const Entry& entry) {
  return {file, entry.row->target, entry.row->options};
}

// A target that is wrong on one case is not ranked on any. That holds in the other files too, except those in
// which it passes that case.
void unrank_wrong_targets(std::vector<CaseRanking>& cases, std::size_t files) {
  std::set<ContenderName> wrong;
  for (const CaseRanking& ranking : cases) {
    std::set<ContenderName> passed;
    for (const Entry& entry : ranking.ranked) passed.insert(name_in(entry.file, entry));
    for (const Entry& entry : ranking.defective) {
      for (std::size_t file = 0; file < files; ++file) {
        if (file == entry.file || !passed.contains(name_in(file, entry))) wrong.insert(name_in(file, entry));
      }
    }
  }
  const auto is_wrong = [&](const Entry& entry) { return wrong.contains(name_in(entry.file, entry)); };
  for (CaseRanking& ranking : cases) {
    for (const Entry& entry : ranking.ranked) {
      if (is_wrong(entry)) ranking.defective.push_back({entry.file, entry.row});
    }
    std::erase_if(ranking.ranked, is_wrong);
  }
}

std::vector<Contender> contenders_in(const std::vector<CaseRanking>& cases) {
  std::map<ContenderName, Contender> by_name;
  std::set<ContenderName> ruled_out;
  Contender winners;  // with the fastest time of each case
  for (const CaseRanking& ranking : cases) {
    for (const Entry& entry : ranking.ranked) {
      const ContenderName name = name_in(entry.file, entry);
      if (!entry.meets_demand) {
        ruled_out.insert(name);
        continue;
      }
      // The fastest come first, so of one case in several layouts the fastest counts.
      const std::pair<std::string_view, double> time(entry.row->input_hash, entry.row->timing->seconds);
      Contender& contender = by_name.try_emplace(name, Contender{entry}).first->second;
      contender.seconds.insert(time);
      if (winners.seconds.insert(time).second) ++contender.wins;
    }
  }
  std::vector<Contender> contenders;
  for (auto& [name, contender] : by_name) {
    contender.relative_time = contender.time_over(winners).value();
    if (!ruled_out.contains(name)) contenders.push_back(contender);
  }
  std::ranges::stable_sort(contenders, {},
                           [](const Contender& one) { return std::pair(-one.cases(), one.relative_time); });
  return contenders;
}

}  // namespace

bool Demand::is_met_by(const Row& row) const {
  const auto within_limit = [](double ulp, std::optional<double> limit) { return !limit || ulp <= *limit; };
  return row.can_be_ranked() && within_limit(row.errors->max_ulp, max_ulp) &&
         within_limit(row.errors->p99_ulp, p99_ulp) && within_limit(row.errors->mean_ulp, mean_ulp) &&
         (!deterministic || (row.repeatable && row.promises_to_repeat));
}

const Entry* CaseRanking::fastest(std::optional<std::size_t> file, const Entry* except) const {
  const auto found = std::ranges::find_if(ranked, [&](const Entry& entry) {
    return entry.meets_demand && entry.file == file.value_or(entry.file) && &entry != except;
  });
  return found != ranked.end() ? &*found : nullptr;
}

std::optional<double> Contender::time_over(const Contender& other) const {
  double log_sum = 0;
  double shared = 0;
  for (const auto& [inputs, own] : seconds) {
    const auto theirs = other.seconds.find(inputs);
    if (theirs == other.seconds.end()) continue;
    log_sum += std::log(own / theirs->second);
    ++shared;
  }
  return shared > 0 ? std::optional(std::exp(log_sum / shared)) : std::nullopt;
}

std::vector<OpRanking> rank_targets(std::span<const std::span<const Row>> files, const Demand& demand) {
  struct Group {
    std::vector<CaseRanking> cases;
    std::map<std::string_view, std::size_t> by_inputs;
  };
  std::map<std::pair<std::string, std::string>, Group> groups;
  for (std::size_t file = 0; file < files.size(); ++file) {
    for (const Row& row : files[file]) {
      if (!row.can_be_ranked() && !is_defect(row)) continue;
      Group& group = groups[{row.op, row.dtype}];
      const auto [place, is_new] = group.by_inputs.try_emplace(row.input_hash, group.cases.size());
      CaseRanking& ranking = is_new ? group.cases.emplace_back() : group.cases[place->second];
      (is_defect(row) ? ranking.defective : ranking.ranked).push_back({file, &row, demand.is_met_by(row)});
    }
  }
  std::vector<OpRanking> rankings;
  for (auto& [name, group] : groups) {
    unrank_wrong_targets(group.cases, files.size());
    for (CaseRanking& ranking : group.cases) sort_and_mark_front(ranking.ranked);
    std::vector<Contender> contenders = contenders_in(group.cases);
    rankings.push_back({name.first, name.second, std::move(group.cases), std::move(contenders)});
  }
  return rankings;
}

}  // namespace ulpfuzz::bench
