#include "fuzz/search/search.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/mutation.hpp"

namespace ulpfuzz {
namespace {

// Mutation alone would circle round the first few cases, most of all in the classes that can afford few.
constexpr double kFreshShare = 0.5;
constexpr double kFreshShareAlone = 0.8;

// Of a batch's cases that follow no lead, these are mutations of libFuzzer's input.
constexpr double kInputShare = 0.2;

// Of the rest, these get features that have not yet met.
constexpr double kSteeredShare = 0.4;

// Of the inputs that would be drawn afresh, these are mutations of a case that the user gave.
constexpr double kStartShare = 0.5;

// A corpus case is mutated only if its account has spent at most this many times what the neediest one has.
constexpr double kAllowedLead = 1.3;

Index batch_size(const Search::Batch& batch, bool shares_search) {
  const Harness& harness = *batch.harness;
  const SizeClass size = batch.size;
  if (runs_alone(size)) return 1;
  const bool on_gpu = harness.target().device == DeviceKind::gpu;
  if (harness.pipeline() != nullptr) return on_gpu ? 32 : 8;
  // Few shapes, or their compiling would keep the other targets waiting for minutes.
  if (shares_search && batch.cases_per_shape > 1) return 3 * batch.cases_per_shape;
  // A PyTorch reference judges one case at a time, and slowly, so a large batch would be all of a short
  // search.
  if (on_gpu && harness.op().has_measured_errors()) return size <= SizeClass::small ? 24 : 12;
  if (on_gpu) return size <= SizeClass::small ? 192 : 96;
  return size <= SizeClass::small ? 32 : 16;
}

// A target's weight in the sharing of time. More dims and options mean more kernels behind one name, but a
// pipeline's options only choose among other targets.
double breadth(const Harness& harness) {
  const std::size_t options = harness.pipeline() != nullptr ? 1 : harness.target().options.size();
  return static_cast<double>(harness.op().schema().dims.size() * (1 + options));
}

// Small pipelines wait for the GPU at every stage, and so spend their modelled cost slowly. At the usual
// share, the lanes for tall ones would stand idle.
double share_of(SizeClass size, const Harness& harness) {
  constexpr double kTallPipelineFactor = 8;
  const DeviceKind device = harness.target().device;
  const bool is_favoured =
      size == SizeClass::tall && device == DeviceKind::gpu && harness.pipeline() != nullptr;
  return time_share(size, device) * (is_favoured ? kTallPipelineFactor : 1);
}

Case vary(const Harness& harness, const Case& parent, SizeClass size, Random& random) {
  return random.chance(runs_alone(size) ? kFreshShareAlone : kFreshShare)
             ? draw_case(harness, size, random)
             : mutate_case(harness, parent, size, random);
}

Case follow(const Harness& harness, const Leads::Choice& choice, SizeClass size, Random& random) {
  if (!choice.wanted.empty()) return draw_case_with(harness, choice.wanted, size, random);
  if (choice.parent == nullptr) return draw_case(harness, size, random);
  return choice.source == Leads::Source::rare_kernel
             ? change_call_field(harness, *choice.parent, choice.field, size, random)
             : mutate_case(harness, *choice.parent, size, random);
}

// The target's file is left out, so that a seed gives the same cases in every checkout.
std::uint64_t batch_seed(Case first) {
  first.source = {};
  return hash_text(compact_text(to_json(first)));
}

int magnitude_class(unsigned count) { return (static_cast<int>(std::bit_width(count - 1)) + 3) / 4; }

}  // namespace

Case Search::Batch::make(Index number) const {
  const Index leader = number - number % cases_per_shape;
  Random for_shape(seed + static_cast<std::uint64_t>(leader));
  Case test_case =
      leader == 0 ? first
                  : follow(*harness, choices.empty() ? Leads::Choice{} : choices[leader], size, for_shape);
  if (leader == number) return test_case;
  Random for_values(seed + static_cast<std::uint64_t>(number));
  return with_new_values(*harness, std::move(test_case), for_values);
}

Search::Search(const std::vector<const Target*>& targets, std::uint64_t seed, const Style& style)
    : style_(style), shares_(targets.size()) {
  Random random(seed);
  for (const Target* target : targets) {
    const Harness& harness = harnesses_.emplace_back(style.focus.narrow(harness_for(target->name)));
    steerings_.emplace_back(harness);
    for (int number = 0; number < kSizeClasses; ++number) {
      const auto size = static_cast<SizeClass>(number);
      const double share = breadth(harness) * share_of(size, harness);
      // Each class starts as if it had already spent part of a case. Otherwise every target's tall case would
      // come before any second small one.
      accounts_.push_back({&harness, size, share, random.fraction() * cost_limit(size, harness) / 2 / share});
      if (!has_cases(harness, size)) accounts_.back().spent = HUGE_VAL;  // its turn never comes
    }
  }
}

std::vector<const Harness*> Search::harnesses() const {
  std::vector<const Harness*> all;
  for (const Harness& harness : harnesses_) all.push_back(&harness);
  return all;
}

bool Search::has_batches() const {
  return std::ranges::any_of(
      accounts_, [](const Account& each) { return !runs_alone(each.size) && each.spent < HUGE_VAL; });
}

Search::Account& Search::account_of(const Batch& batch) {
  return accounts_[number_of(*batch.harness) * kSizeClasses + static_cast<std::size_t>(batch.size)];
}

void Search::steer(Batch& batch) {
  if (!style_.guided) return;
  Random random(mix(batch.seed));
  Leads& leads = account_of(batch).leads;
  const Steering& steering = steerings_[number_of(*batch.harness)];
  const auto input = std::make_shared<const Case>(batch.first);
  batch.choices.assign(static_cast<std::size_t>(batch.count), {});
  const Index step = batch.cases_per_shape;
  for (Index leader = step; leader < batch.count; leader += step) {
    Leads::Choice& choice = batch.choices[leader] = leads.choose(random);
    if (choice.parent == nullptr && random.chance(kInputShare)) choice.parent = input;
    if (choice.parent == nullptr && random.chance(kSteeredShare))
      choice.wanted = steering.choose(batch.size, random);
  }
}

void Search::learn(const Batch& batch, Index number, const Case& test_case, const Outcome& outcome) {
  if (batch.choices.empty()) return;
  if (outcome.status == Status::judged)
    steerings_[number_of(*batch.harness)].note_judged(test_case, batch.size);
  std::vector<std::uint64_t> new_kernels;
  for (const Launch& launch : outcome.launches) {
    if (const std::uint64_t hash = hash_text(launch.kernel); kernels_.insert(hash).second)
      new_kernels.push_back(hash);
  }
  const Leads::Choice& choice = batch.choices[number - number % batch.cases_per_shape];
  account_of(batch).leads.note(choice, test_case, outcome, new_kernels);
}

// With no clock to go by, a framework is assumed to compile a GPU kernel for each new shape.
Index Search::cases_per_shape(const Harness& harness) const {
  constexpr Index kInAFramework = 12;
  const Target& target = harness.target();
  const bool may_compile = target.worker_kind == WorkerKind::python && target.device == DeviceKind::gpu;
  return may_compile && !style_.is_paced ? kInAFramework : 1;
}

const Search::Account& Search::neediest() const {
  return *std::ranges::min_element(accounts_, {},
                                   [](const Account& each) { return std::pair(each.resting, each.spent); });
}

std::size_t Search::number_of(const Harness& harness) const {
  return (std::ranges::find(accounts_, &harness, &Account::harness) - accounts_.begin()) / kSizeClasses;
}

void Search::rest(const std::set<std::string>& targets) {
  // A target that comes back is not owed the time that it was away.
  const double least = neediest().spent;
  for (Account& account : accounts_) {
    if (account.resting) account.spent = std::max(account.spent, least);
    account.resting = targets.contains(account.harness->target().name);
  }
}

std::string Search::mutate(std::string_view parent, std::uint64_t seed) {
  Random random(seed);
  const Account& neediest = this->neediest();
  proposal_.clear();
  const std::optional<Batch> old = style_.guided ? decode(parent) : std::nullopt;
  const auto can_afford = [&](const Account& account) {
    return account.holds(*old) && !account.resting && account.spent <= neediest.spent * kAllowedLead;
  };
  const bool mutates = old && std::ranges::any_of(accounts_, can_afford);
  const Harness& harness = mutates ? *old->harness : *neediest.harness;
  if (style_.guided && !mutates && !runs_alone(neediest.size)) {
    const std::string stored = stored_input(harness.target());
    if (const std::optional<Batch> batch = stored.empty() ? std::nullopt : decode(stored);
        batch && batch->harness == &harness &&
        (style_.focus.empty() || is_supported(harness, batch->first))) {
      proposed_size_ = batch->size;
      return proposal_ = compact_text(to_json(batch->first));
    }
  }
  proposed_size_ = mutates ? old->size : neediest.size;
  if (const auto starts = starts_.find(&harness);
      style_.guided && !mutates && starts != starts_.end() && random.chance(kStartShare))
    return proposal_ = compact_text(
               to_json(mutate_case(harness, random.pick(starts->second), proposed_size_, random)));
  proposal_ = compact_text(to_json(mutates ? vary(harness, old->first, proposed_size_, random)
                                           : draw_case(harness, proposed_size_, random)));
  return proposal_;
}

std::optional<Search::Batch> Search::decode(std::string_view input) const {
  try {
    const Json json = parse_json(input);
    // Checked first, so that a stray file cannot make the search load another library.
    const Json& case_json = object_from(json).contains("case") ? json["case"] : json;
    const Json* target = find_field(case_json, "target");
    const auto account = std::ranges::find_if(accounts_, [&](const Account& each) {
      return target != nullptr && *target == each.harness->target().name;
    });
    if (account == accounts_.end()) return std::nullopt;

    Batch batch{account->harness, case_from_json(case_json), proposed_size_, 1};
    batch.seed = batch_seed(batch.first);
    batch.cases_per_shape = cases_per_shape(*batch.harness);
    batch.is_drawn = input == proposal_;
    if (!batch.is_drawn) {
      batch.size = classify(*batch.harness, batch.first);
    } else if (style_.expands) {
      batch.count = batch_size(batch, harnesses_.size() > 1);
    }
    return batch;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void Search::charge(const Batch& batch, double cost) {
  Account& account = account_of(batch);
  account.spent += shares_.price(number_of(*batch.harness)) * cost / account.share;
}

void Search::note_yield(const Batch& batch, double cost, const BatchYield& batch_yield) {
  shares_.note(number_of(*batch.harness), cost, {style_.guided ? batch_yield.news : 0, batch_yield.seconds});
}

void mark_features(std::span<const std::uint64_t> features, std::span<std::uint8_t> counters) {
  for (const std::uint64_t feature : features) counters[feature % counters.size()] = 1;
}

std::vector<std::uint64_t> features_of(const Case& test_case, SizeClass size, const Outcome& outcome) {
  std::vector<std::uint64_t> features;
  if (outcome.status != Status::judged) return features;
  const auto mark = [&](std::uint64_t hash, auto... facts) {
    ((hash = mix(hash ^ static_cast<std::uint64_t>(facts))), ...);
    features.push_back(hash);
  };
  for (const Launch& launch : outcome.launches) {
    const auto& [x, y, z] = launch.grid;
    mark(hash_text(launch.kernel), magnitude_class(x), magnitude_class(y), magnitude_class(z));
  }
  const std::uint64_t target = hash_text(test_case.target);
  const Operand& first = test_case.operands.front();
  const double share = std::clamp(outcome.accuracy.budget_share, 0x1p-12, 4.0);
  mark(target, 'e', first.dtype, test_case.operands.back().dtype, size,
       std::lround(64 + 2 * std::log2(share)));
  const Layout& layout = first.layout;
  mark(target, 'l', layout.order, layout.pad + layout.plane_pad > 0, layout.step > 1, layout.offset > 0,
       layout.broadcast != 0);
  return features;
}

}  // namespace ulpfuzz
