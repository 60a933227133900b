// Leads are the cases that are most worth mutating: those that launched rare kernels, and those whose error
// came nearest to its budget.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <unordered_map>

#include "check/outcome.hpp"
#include "fuzz/search/steering.hpp"

namespace ulpfuzz {

// The leads of one target and size class.
class Leads {
 public:
  enum class Source { fresh, rare_kernel, large_error };

  struct Choice {
    Source source = Source::fresh;
    std::shared_ptr<const Case> parent;  // null for a fresh case
    Index field = 0;  // for a rare kernel: the field to change, as `change_call_field` counts
    std::vector<WantedFeature> wanted;  // for a fresh case, if it is steered
  };

  // A source, and a field, is chosen more often while its cases find more.
  Choice choose(Random& random);

  // `new_kernels` are the hashes of those that no case had launched before. A case that fails is no lead: its
  // neighbours would find the same bug again.
  void note(const Choice& choice, const Case& test_case, const Outcome& outcome,
            std::span<const std::uint64_t> new_kernels);

 private:
  struct KernelLead {
    std::shared_ptr<const Case> test_case;
    std::uint64_t kernel;
    Index children = 0;
  };

  struct ErrorLead {
    std::shared_ptr<const Case> test_case;
    double share;
  };

  // Sums in which older cases count for less and less.
  struct Yield {
    double cases = 1;
    double finds = 1;

    double rate() const { return finds / cases; }
    void note(bool found);
  };

  KernelLead& pick_rare(Random& random);
  Index pick_field(Random& random) const;

  std::deque<KernelLead> rare_;
  std::unordered_map<std::uint64_t, Index> launches_;
  std::vector<ErrorLead> largest_errors_;  // the largest first
  std::array<Yield, 3> yields_;            // by source
  std::vector<Yield> field_yields_;
};

}  // namespace ulpfuzz
