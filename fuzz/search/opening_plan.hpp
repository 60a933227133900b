// The cases that a search opens with: large in all dims together, of well-known models' sizes, and tall.
// Random draws reach those too seldom, as each costs as much as thousands of small ones.
#pragma once

#include "fuzz/search/scaling.hpp"

namespace ulpfuzz {

// For one target.
struct OpeningBudget {
  double cost = 0;  // modelled nanoseconds
  Index cases = 0;
};

// The budget for a search that has these runs and seconds for each target. Either may be infinite.
OpeningBudget opening_budget(const Harness& harness, double runs, double core_seconds);

class OpeningPlan {
 public:
  OpeningPlan(const Harness& harness, const OpeningBudget& budget, std::uint64_t seed);

  Index size() const { return std::ssize(steps_); }

  // The number of leading steps that always run. They are cheap, and include every dtype and a large case.
  Index essentials() const { return std::min(essentials_, size()); }

  // Nothing if the target takes no such case. The first `size()` have normal data, but for padded logits and
  // some at a kernel's only shape. From there on the plan repeats, with other dtypes, settings and values.
  std::optional<Case> make(Index number) const;

 private:
  struct Step {
    Case base;
    ScalableShape shape;
    double cost = 0;
    std::optional<std::size_t> tall_dim;  // in place of the shape
    bool is_as_it_is = false;             // the base is not scaled
    bool draws_values = false;
    bool pads_logits = false;
  };

  Case base_case(std::size_t signature) const;
  Step at_the_only_shape(Index time) const;
  void add_large(const Case& base, ScalableShape shape, double share,
                 std::optional<std::size_t> tall_dim = {});
  std::optional<Case> with_first_attribute_changed(Random& random) const;
  void add_model_shape();
  void add_one_long_dim(Random& random);
  void add_padded_logits();
  void add_small_heads(Random& random);
  void add_named_shapes(Random& random);
  void add_longer_than_declared(Random& random);
  void add_other_settings(Random& random);
  std::vector<Step> model_size_steps(Index most, Random& random) const;

  const Harness& harness_;
  double budget_;
  std::uint64_t seed_;
  std::vector<Step> steps_;
  Index essentials_ = 0;
};

}  // namespace ulpfuzz
