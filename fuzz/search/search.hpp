// The part of a search that libFuzzer calls: the mutator, the decoder and the feedback.
// A libFuzzer input is a Case as JSON, so corpus and crash files can be read and replayed as they are.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <unordered_set>

#include "check/outcome.hpp"
#include "fuzz/search/focus.hpp"
#include "fuzz/search/leads.hpp"
#include "fuzz/search/time_shares.hpp"

namespace ulpfuzz {

class Search {
 public:
  // The cases that one input stands for: itself, and others of its target and size class.
  struct Batch {
    const Harness* harness;
    Case first;
    SizeClass size;
    Index count;
    std::uint64_t seed;
    std::vector<Leads::Choice> choices;  // from `steer`, for each case; without them all are fresh
    Index cases_per_shape = 1;           // so many in a row differ only in their values
    bool is_drawn = false;               // by the mutator, and not given by the user

    Case make(Index number) const;
  };

  struct Style {
    bool expands = false;  // an input from the mutator stands for enough cases to keep many lanes busy
    bool guided = true;    // if not, every case is fresh, and no target is favoured
    Focus focus;
    bool is_paced = false;  // the caller keeps compiling in bounds, so shapes need not be repeated here
  };

  Search(const std::vector<const Target*>& targets, std::uint64_t seed, const Style& style);

  std::vector<const Harness*> harnesses() const;

  // Whether any size class that runs in batches has cases.
  bool has_batches() const;

  std::string mutate(std::string_view parent, std::uint64_t seed);

  // Empty for bytes that are not a case of a target in this search.
  std::optional<Batch> decode(std::string_view input) const;

  // Chooses what the batch's other cases derive from, and learns from each of them, in order.
  void steer(Batch& batch);
  void learn(const Batch& batch, Index number, const Case& test_case, const Outcome& outcome);

  // The next batch goes to the target and size class that have been charged least. A target whose batches
  // have lately found new things is charged less for the same cost.
  void charge(const Batch& batch, double cost);
  void note_yield(const Batch& batch, double cost, const BatchYield& batch_yield);

  // A case that the user gave. Some of its target's fresh cases, in every size class, are then mutations of
  // it.
  void start_from(const Batch& given) { starts_[given.harness].push_back(given.first); }

  // The mutator leaves these targets out, unless that would leave none.
  void rest(const std::set<std::string>& targets);

  // A case of the target from an earlier search, to take in place of a fresh one; or nothing.
  std::function<std::string(const Target&)> stored_input = [](const Target&) { return std::string(); };

 private:
  struct Account {
    const Harness* harness;
    SizeClass size;
    double share;
    double spent;  // modelled nanoseconds, divided by `share`
    bool resting = false;
    Leads leads;

    bool holds(const Batch& batch) const { return harness == batch.harness && size == batch.size; }
  };

  Index cases_per_shape(const Harness& harness) const;
  const Account& neediest() const;
  Account& account_of(const Batch& batch);
  std::size_t number_of(const Harness& harness) const;

  Style style_;
  std::deque<Harness> harnesses_;
  std::unordered_set<std::uint64_t> kernels_;
  std::vector<Account> accounts_;    // for each target, one for each size class
  std::vector<Steering> steerings_;  // for each target
  TimeShares shares_;
  std::map<const Harness*, std::vector<Case>> starts_;
  std::string proposal_;  // the mutator's latest input, and the class that it was drawn for
  SizeClass proposed_size_ = SizeClass::tiny;
};

// A hash of each thing that makes a case worth keeping: its kernels and their grids, how near the error came
// to its budget, and its combination of dtypes and layout.
std::vector<std::uint64_t> features_of(const Case& test_case, SizeClass size, const Outcome& outcome);

// Sets libFuzzer's counters for these features.
void mark_features(std::span<const std::uint64_t> features, std::span<std::uint8_t> counters);

}  // namespace ulpfuzz
