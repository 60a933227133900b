#include "fuzz/search/leads.hpp"

#include <numeric>

#include "fuzz/search/mutation.hpp"

namespace ulpfuzz {
namespace {

constexpr std::size_t kMostKernelLeads = 512;
constexpr std::size_t kMostErrorLeads = 8;
constexpr int kContenders = 4;
constexpr double kCasesRemembered = 2000;

// The least share of each Source. Only fresh cases can reach regions far from every lead, and a source that
// got no cases could never show that its yield has improved.
constexpr std::array kLeastShares{0.3, 0.1, 0.1};

}  // namespace

Leads::KernelLead& Leads::pick_rare(Random& random) {
  const auto uses = [&](const KernelLead& lead) { return launches_[lead.kernel] + lead.children; };
  KernelLead* best = nullptr;
  for (int drawn = 0; drawn < kContenders; ++drawn) {
    KernelLead& lead = rare_[random.between(0, std::ssize(rare_) - 1)];
    if (best == nullptr || uses(lead) < uses(*best)) best = &lead;
  }
  ++best->children;
  return *best;
}

void Leads::Yield::note(bool found) {
  constexpr double kKept = 1 - 1 / kCasesRemembered;
  cases = cases * kKept + 1;
  // The floor keeps the rate above zero.
  finds = std::max(0.01, finds * kKept + (found ? 1 : 0));
}

Index Leads::pick_field(Random& random) const {
  double total = 0;
  for (const Yield& yield : field_yields_) total += yield.rate();
  double left = random.fraction() * total;
  for (Index field = std::ssize(field_yields_) - 1;; --field) {
    left -= field_yields_[field].rate();
    if (left < 0 || field == 0) return field;
  }
}

Leads::Choice Leads::choose(Random& random) {
  const std::array available{true, !rare_.empty(), !largest_errors_.empty()};
  std::array<double, 3> weights{};
  for (std::size_t i = 0; i < weights.size(); ++i) {
    // Squaring gives most of the cases to the best source.
    if (available[i]) weights[i] = std::pow(yields_[i].rate(), 2);
  }
  const double total = std::reduce(weights.begin(), weights.end());
  const double free_share = 1 - std::reduce(kLeastShares.begin(), kLeastShares.end());
  const auto share = [&](Source source) {
    const auto i = static_cast<std::size_t>(source);
    return available[i] ? kLeastShares[i] + free_share * weights[i] / total : 0;
  };
  const double drawn = random.fraction();
  if (drawn < share(Source::rare_kernel))
    return {Source::rare_kernel, pick_rare(random).test_case, pick_field(random)};
  if (drawn < share(Source::rare_kernel) + share(Source::large_error))
    return {Source::large_error,
            largest_errors_[random.log_between(1, std::ssize(largest_errors_)) - 1].test_case};
  return {};
}

void Leads::note(const Choice& choice, const Case& test_case, const Outcome& outcome,
                 std::span<const std::uint64_t> new_kernels) {
  for (const Launch& launch : outcome.launches) ++launches_[hash_text(launch.kernel)];
  const bool is_lead = outcome.status == Status::judged && !outcome.has_defect();
  if (is_lead && !new_kernels.empty()) {
    rare_.push_back({std::make_shared<const Case>(test_case), new_kernels.front()});
    if (rare_.size() > kMostKernelLeads) rare_.pop_front();
    field_yields_.resize(static_cast<std::size_t>(count_call_fields(test_case)));
  }

  const double share = is_lead ? outcome.accuracy.budget_share : 0;
  const auto place = std::ranges::upper_bound(largest_errors_, share, std::greater<>{}, &ErrorLead::share);
  const bool is_record = share > 0 && place == largest_errors_.begin();
  if (share > 0 && place - largest_errors_.begin() < static_cast<Index>(kMostErrorLeads)) {
    largest_errors_.insert(place, {std::make_shared<const Case>(test_case), share});
    largest_errors_.resize(std::min(largest_errors_.size(), kMostErrorLeads));
  }

  yields_.at(static_cast<std::size_t>(choice.source)).note(!new_kernels.empty() || is_record);
  if (choice.source == Source::rare_kernel) field_yields_.at(choice.field).note(!new_kernels.empty());
}

}  // namespace ulpfuzz
