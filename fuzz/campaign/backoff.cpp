#include "fuzz/campaign/backoff.hpp"

#include <algorithm>
#include <cmath>

namespace ulpfuzz {
namespace {

// A death is quick if the target had been searched for less than this many times what the death cost.
constexpr double kSearchWorthADeath = 10;
constexpr int kStrikesToGiveUp = 3;
constexpr int kMostDoublings = 20;

}  // namespace

Backoff::Backoff(const std::set<std::string>& targets, double patience) : patience_(patience) {
  for (const std::string& name : targets) records_[name];
}

void Backoff::note_death(const std::string& target, Blame blame, double cost, double now) {
  Record& record = records_.at(target);
  if (record.searched > kSearchWorthADeath * cost) {
    record.quick_deaths = record.strikes = 0;
  } else {
    ++record.quick_deaths;
    record.strikes += blame == Blame::suspected ? 0 : blame == Blame::crash ? 1 : kStrikesToGiveUp;
  }
  record.searched = 0;
  record.for_good = record.for_good || blame == Blame::for_good;
  record.until = count_loss(cost, record.quick_deaths, now);
}

double Backoff::count_loss(double cost, int doublings, double now) {
  lost_ += cost;
  // Those that are resting for their own faults would only add to a loss that is already too large.
  for (auto& [name, record] : records_) {
    if (record.strikes > 0 && record.until > now)
      record.until = std::max(record.until, lost_ / kShareForRestarts);
  }
  const double rest = std::ldexp(kSearchWorthADeath * cost, std::min(doublings, kMostDoublings));
  return std::max(now + rest, lost_ / kShareForRestarts);
}

void Backoff::note_death_on_giant(const std::string& target, double cost, double now) {
  Record& record = records_.at(target);
  record.spared_until = count_loss(cost, ++record.deaths_on_giants, now);
}

std::set<std::string> Backoff::spared_giants(double now) const {
  std::set<std::string> names;
  for (const auto& [name, record] : records_) {
    if (record.spared_until > now) names.insert(name);
  }
  return names;
}

bool Backoff::is_hopeless(const Record& record) const {
  return record.for_good || (record.strikes >= kStrikesToGiveUp && lost_ >= patience_);
}

std::set<std::string> Backoff::resting(double now) const {
  const auto rests = [&](const Record& record) { return record.for_good || record.until > now; };
  const bool all_rest = std::ranges::all_of(records_, [&](const auto& each) { return rests(each.second); });
  std::set<std::string> names;
  for (const auto& [name, record] : records_) {
    if (record.holds > 0 || (all_rest ? is_hopeless(record) : rests(record))) names.insert(name);
  }
  return names;
}

bool Backoff::is_dropped(const std::string& target, double now) const {
  const Record& record = records_.at(target);
  return record.for_good || (record.strikes > 0 && record.until > now);
}

bool Backoff::has_given_up(double now) const {
  return std::ranges::all_of(
      records_, [&](const auto& each) { return is_hopeless(each.second) && is_dropped(each.first, now); });
}

}  // namespace ulpfuzz
