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
  for (const std::string& name : targets) histories_[name];
}

void Backoff::note_death(const std::string& target, Blame blame, double cost, double now) {
  History& history = histories_.at(target);
  if (history.searched > kSearchWorthADeath * cost) {
    history.quick_deaths = history.strikes = 0;
  } else {
    ++history.quick_deaths;
    history.strikes += blame == Blame::suspected ? 0 : blame == Blame::crash ? 1 : kStrikesToGiveUp;
  }
  history.searched = 0;
  history.until = count_loss(cost, history.quick_deaths, now);
}

double Backoff::count_loss(double cost, int doublings, double now) {
  lost_ += cost;
  // Targets that are resting for their own crashes rest longer, since waking them would lose more time.
  for (auto& [name, history] : histories_) {
    if (history.strikes > 0 && history.until > now)
      history.until = std::max(history.until, lost_ / kShareForRestarts);
  }
  const double rest = std::ldexp(kSearchWorthADeath * cost, std::min(doublings, kMostDoublings));
  return std::max(now + rest, lost_ / kShareForRestarts);
}

void Backoff::note_death_on(const std::string& target, const std::string& trigger, double cost, double now) {
  Avoidance& avoidance = histories_.at(target).triggers[trigger];
  avoidance.until = count_loss(cost, ++avoidance.deaths, now);
}

std::map<std::string, std::set<std::string>> Backoff::avoided(double now) const {
  std::map<std::string, std::set<std::string>> triggers;
  for (const auto& [target, history] : histories_) {
    for (const auto& [trigger, avoidance] : history.triggers) {
      if (avoidance.until > now) triggers[target].insert(trigger);
    }
  }
  return triggers;
}

bool Backoff::is_hopeless(const History& history) const {
  return history.strikes >= kStrikesToGiveUp && lost_ >= patience_;
}

std::set<std::string> Backoff::resting(double now) const {
  const auto rests = [&](const History& history) { return history.until > now; };
  const bool all_rest = std::ranges::all_of(histories_, [&](const auto& each) { return rests(each.second); });
  std::set<std::string> names;
  for (const auto& [name, history] : histories_) {
    if (history.holds > 0 || (all_rest ? is_hopeless(history) : rests(history))) names.insert(name);
  }
  return names;
}

bool Backoff::is_dropped(const std::string& target, double now) const {
  const History& history = histories_.at(target);
  return history.strikes > 0 && history.until > now;
}

bool Backoff::has_given_up(double now) const {
  return std::ranges::all_of(
      histories_, [&](const auto& each) { return is_hopeless(each.second) && is_dropped(each.first, now); });
}

}  // namespace ulpfuzz
