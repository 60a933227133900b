// The few hits that show how far a bug reaches: those with the least and the greatest of each dim, attribute
// and error, and the first with each dtype, layout, option and set of kernels. A campaign stores them, so
// that commands which run nothing can tell whether an entry covers a finding's hits.
#pragma once

#include "findings/known/finding_facts.hpp"

namespace ulpfuzz {

class ExtremeHits {
 public:
  using Hit = std::shared_ptr<Finding>;

  // True if the hit is kept as an extreme one. `hit` may be null, for a caller that only wants that answer.
  bool add(const CaseFacts& facts, const Hit& hit = nullptr);

  std::set<Hit> hits() const;

 private:
  struct Extreme {
    double value;
    Hit hit;
  };

  bool add_extreme(const std::string& name, double value, const Hit& hit);
  bool add_distinct(const std::string& name, std::string value, std::size_t most, const Hit& hit);

  std::map<std::string, std::pair<Extreme, Extreme>> extremes_;
  std::map<std::string, std::map<std::string, Hit>> distinct_;
};

}  // namespace ulpfuzz
