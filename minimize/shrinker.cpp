#include "minimize/shrinker.hpp"

namespace ulpfuzz {
namespace {

constexpr int kMostRounds = 8;
constexpr double kLargestDropInError = 64;

// How many times its budget the worst error is; 0 if that says nothing.
double excess_of(const Violation& violation) {
  if (violation.kind != Kind::wrong || !violation.worst) return 0;
  const double excess = violation.worst->error_ulp / violation.worst->budget_ulp;
  return std::isnan(excess) ? 0 : excess;
}

Candidates simpler_attributes(const Shrinker& shrinker) {
  Candidates candidates;
  const Case best = shrinker.best();
  const OpSchema& schema = shrinker.subject().op().schema();
  for (std::size_t i = 0; i < best.attributes.size(); ++i) {
    const double now = best.attributes[i].value;
    std::vector<double> simpler{schema.attributes[i].fallback, 1, 2};
    if (now > 3 && now == std::floor(now)) simpler.insert(simpler.end(), {std::floor(now / 2), now - 1});
    if (now > 0 && now < 1) simpler = {schema.attributes[i].fallback, 0.5};
    simpler.erase(std::ranges::find(simpler, now), simpler.end());
    for (const double value : simpler)
      candidates.push_back(shrinker.edited([&](Case& item) { item.attributes[i].value = value; }));
  }
  for (const int operand : inputs_of(best)) {
    if (schema.operands[operand].optional)
      candidates.push_back(shrinker.edited([&](Case& item) { item.operands[operand].omitted = true; }));
  }
  return candidates;
}

Candidates simpler_layouts(const Shrinker& shrinker) {
  const Case best = shrinker.best();
  Candidates candidates{shrinker.edited([](Case& item) {
    for (Operand& operand : item.operands) operand.layout = {};
  })};
  for (std::size_t i = 0; i < best.operands.size(); ++i) {
    const auto propose = [&](const Layout& layout) {
      candidates.push_back(shrinker.edited([&](Case& item) { item.operands[i].layout = layout; }));
    };
    const Layout now = best.operands[i].layout;
    propose({});
    propose({Order::row, now.step, now.pad, now.gap, now.offset, now.broadcast});
    propose({now.order, now.step, now.pad, now.gap, now.offset, 0});
    for (Index Layout::* field : {&Layout::step, &Layout::pad, &Layout::gap, &Layout::offset}) {
      const Index plain = Layout{}.*field;
      std::vector<Index> values{plain, plain + 1, now.*field % 8};
      for (auto step = std::bit_floor(static_cast<std::uint64_t>(now.*field)); step > 0; step /= 2)
        values.push_back(now.*field - static_cast<Index>(step));
      for (const Index value : values) {
        Layout layout = now;
        layout.*field = value;
        if (value >= plain && value < now.*field) propose(layout);
      }
    }
  }
  return candidates;
}

Candidates simpler_options(const Shrinker& shrinker) {
  Candidates candidates;
  const Case best = shrinker.best();
  for (std::size_t i = 0; i < best.options.size(); ++i) {
    const OptionSpec& spec = shrinker.subject().target().options[i];
    const Index now = spec.parse(best.options[i].value);
    std::vector<Index> simpler{spec.fallback};
    for (Index value = spec.low; spec.choices.empty() && now != spec.fallback && value < now;
         value = std::max<Index>(2 * value, value + 1))
      simpler.push_back(value);
    for (const Index value : simpler)
      candidates.push_back(shrinker.edited([&](Case& item) { item.options[i].value = spec.spell(value); }));
  }
  return candidates;
}

// Those nearer to the target's default in width come first, and then those that it lists first.
Candidates simpler_dtypes(const Shrinker& shrinker) {
  std::vector<Signature> signatures = shrinker.subject().signatures();
  const Signature usual = signatures.front();
  std::ranges::stable_sort(signatures, {}, [&](const Signature& signature) {
    Index distance = 0;
    for (std::size_t i = 0; i < usual.size(); ++i)
      distance += std::abs(size_of(signature[i]) - size_of(usual[i]));
    return distance;
  });
  Candidates candidates;
  const Case best = shrinker.best();
  for (const Signature& signature : signatures) {
    bool is_current = true;
    for (int i = 0; i < std::ssize(signature); ++i) {
      const bool is_used = shrinker.subject().op().access(best, i) != Access::absent;
      is_current = is_current && (!is_used || best.operands[i].dtype == signature[i]);
    }
    if (is_current) break;
    candidates.push_back(shrinker.edited([&](Case& item) { set_dtypes(item, signature); }));
  }
  return candidates;
}

constexpr Candidates (*kSettings[])(const Shrinker&) = {simpler_attributes, simpler_layouts, simpler_options,
                                                        simpler_dtypes};

void simplify_settings(Shrinker& shrinker) {
  for (const auto propose : kSettings) {
    for (std::size_t left = 256; left > 0 && shrinker.take_first(propose(shrinker));) --left;
  }
}

// Often nothing but the dims matters, and then this one step saves many.
void make_all_plain(const Subject& subject, Case& item) {
  Case plain = subject.default_case();
  plain.dims = item.dims;
  for (int index = 0; index < std::ssize(plain.operands); ++index) {
    Operand& operand = plain.operands[index];
    operand.dtype = item.operands[index].dtype;
    operand.omitted = operand.omitted || item.operands[index].omitted;
    const bool is_label = subject.op().schema().operands[index].content == Content::labels;
    if (is_read(subject.op().access(plain, index))) set_constant(operand, is_label ? 0 : 1);
  }
  item = std::move(plain);
}

bool same_case(const Case& left, const Case& right) {
  const auto same_bits = [](double one, double other) {
    return std::bit_cast<std::uint64_t>(one) == std::bit_cast<std::uint64_t>(other);
  };
  const auto same_operand = [&](const Operand& one, const Operand& other) {
    return one.omitted == other.omitted && one.dtype == other.dtype && one.layout == other.layout &&
           one.recipe == other.recipe && one.file == other.file &&
           std::ranges::equal(one.literal, other.literal, same_bits) &&
           std::ranges::equal(one.overrides, other.overrides, [&](const Override& a, const Override& b) {
             return a.at == b.at && same_bits(a.value, b.value);
           });
  };
  return left.dims == right.dims && left.attributes == right.attributes && left.options == right.options &&
         left.seed == right.seed && std::ranges::equal(left.operands, right.operands, same_operand);
}

}  // namespace

void Shrinker::run() {
  // Plain values come before the fine work on the dims: with them a failure shows at every size that has it.
  jump_to_small_dims(*this);
  take_first({edited([&](Case& item) { make_all_plain(subject(), item); })});
  simplify_settings(*this);
  simplify_recipes(*this);
  for (int round = 0; round < kMostRounds; ++round) {
    shrink_dims(*this);
    const std::size_t before = steps_.size();
    simplify_settings(*this);
    simplify_recipes(*this);
    simplify_values(*this);
    for (const auto propose : {simpler_attributes, simpler_options})
      take_at_another_length(*this, propose(*this));
    if (steps_.size() == before) return;
  }
}

std::optional<Case> Shrinker::edited(const std::function<void(Case&)>& edit) const {
  const Case& best = steps_.back().item;
  Case item = best;
  edit(item);
  std::optional<Case> result = fitted(best, std::move(item));
  return result && same_case(*result, best) ? std::nullopt : result;
}

bool Shrinker::take(const std::vector<Case>& items, double least_excess) {
  for (std::span rest(items); const std::optional<std::size_t> found = prober_.first_failing(rest);) {
    const Case& item = rest[*found];
    const Probe& probe = prober_.probe(item);
    if (const double excess = excess_of(probe.violation); excess == 0 || excess >= least_excess) {
      steps_.push_back({item, probe.violation, probe.outcome.launches});
      return true;
    }
    rest = rest.subspan(*found + 1);
  }
  return false;
}

bool Shrinker::take_first(const Candidates& candidates) {
  std::vector<Case> items;
  for (const std::optional<Case>& item : candidates) {
    if (item && size_of(*item) <= size_of(steps_.back().item)) items.push_back(*item);
  }
  return take(items, 0);
}

bool Shrinker::take_smaller(const Candidates& candidates) {
  std::vector<Case> items;
  for (const std::optional<Case>& item : candidates) {
    if (item && size_of(*item) < size_of(steps_.back().item)) items.push_back(*item);
  }
  // An error that is as large as the true value says no more for being larger still.
  const std::optional<WorstElement>& worst = violation().worst;
  double excess = violation().stage ? 0 : excess_of(violation());
  if (excess > 0) {
    const int precision = format_of(steps_.back().item.operand(violation().operand).dtype).precision();
    excess = std::min(worst->error_ulp, power_of_two(precision)) / worst->budget_ulp;
  }
  return take(items, excess / kLargestDropInError);
}

}  // namespace ulpfuzz
