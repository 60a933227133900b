// Runs a search's batches on the lanes, several at a time, and gives it their feedback in order.
#pragma once

#include "fuzz/job/batch_report.hpp"
#include "fuzz/job/compile_pacer.hpp"
#include "fuzz/job/corpus_folder.hpp"
#include "fuzz/search/feature_set.hpp"
#include "fuzz/search/search.hpp"
#include "worker/lane_pool.hpp"

namespace ulpfuzz {

class LaneBatches {
 public:
  using Attempt = std::function<void(const Search::Batch& batch, Trial& trial, int lane, Checker& checker)>;

  LaneBatches(Connection& connection, Search& search, CorpusReader& corpus, BatchReporter& reporter,
              LanePool& pool, CompilePacer& pacer, const SearchRequest& job, Attempt attempt);

  // Returns the modelled cost, as if every case were supported.
  double run(const Search::Batch& batch, Index count, std::span<std::uint8_t> counters);

  // The part of the returned costs that was not spent after all, because the target refused the cases.
  double take_refund() { return std::exchange(refund_, 0); }

  // Waits for all running batches and reports them, before a case that needs every core or may crash.
  void clear_lanes();

 private:
  // A batch whose feedback the search has not yet been given.
  struct OpenBatch {
    Search::Batch batch;
    std::vector<Trial> trials;
    double began = monotonic_seconds();
    bool overlaps = false;
    LanePool::Ticket rest;  // the cases that were left running
    double lane_seconds = 0;
    std::optional<BatchYield> batch_yield;  // once it has been reported
  };

  void offer_to_precompiler(const OpenBatch& open);
  LanePool::Ticket start_trials(const Search::Batch& batch, std::span<Trial> trials,
                                LanePool::Priority priority);
  void close_batches(std::size_t most_left);
  void finish_and_report(OpenBatch& open);
  void take_feedback(const OpenBatch& open);
  void keep_if_new(const Case& test_case, std::span<const std::uint64_t> features, SearchProgress& progress);

  Connection& connection_;
  Search& search_;
  CorpusReader& corpus_;
  BatchReporter& reporter_;
  LanePool& pool_;
  CompilePacer& pacer_;
  Attempt attempt_;
  const SearchRequest& job_;
  FeatureSet features_{job_.features};
  std::deque<OpenBatch> open_;
  double refund_ = 0;
};

}  // namespace ulpfuzz
