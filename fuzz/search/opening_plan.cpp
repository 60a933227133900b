#include "fuzz/search/opening_plan.hpp"

#include "fuzz/search/fields.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/limited_values.hpp"
#include "fuzz/search/model_layouts.hpp"
#include "fuzz/search/model_sizes.hpp"
#include "fuzz/search/mutation.hpp"
#include "fuzz/search/values.hpp"
#include "reference/op/workloads.hpp"

namespace ulpfuzz {
namespace {

// A search of kUsualRuns, as `assert_correct` makes, has kUsualBudget. A shorter one is meant to be quick, so
// its budget falls with the square of its length. A longer one has more, up to a bound.
constexpr double kUsualRuns = 2000;
constexpr double kUsualBudget = 24e9;
constexpr double kGpuFactor = 3;
constexpr double kLongSearchFactor = 4;
constexpr double kRunsWorthTheUsualBudget = 50'000;

// Each part's largest share of the budget. They add up to over 1, since few ops use them all.
constexpr double kUsualSizesShare = 0.15;
constexpr double kFirstLargeShare = 0.008;  // for each dtype
constexpr double kModelShapeShare = 0.04;   // likewise
constexpr double kEachDtypeShare = 0.1;
constexpr double kModelSizesShare = 0.25;
constexpr double kLargestShare = 0.15;
constexpr double kOtherFormShare = 0.06;
constexpr double kOneLongDimShare = 0.15;
constexpr double kFirstTallShare = 0.3;
constexpr double kOtherTallShare = 0.2;

// A user's reference runs on one core, so its budget is cut. Its first tall case keeps its full budget, which
// it needs to pass 2^23.
constexpr double kPartForAUsersOp = 0.5;

// Even the shortest search has one case of kFirstLargeCost. A case under kLeastLargeCost is not worth adding.
constexpr double kFirstLargeCost = 100e6;
constexpr double kLeastLargeCost = 30e6;

// A kernel that is for one shape has defects only there. So it gets its default values, which may all be
// positive, then normal ones of these scales, which span the ordinary magnitudes, and then drawn ones.
constexpr std::array kScalesAtTheOnlyShape{0, 7, -10, 4, 10};
constexpr Index kFirstStepsAtTheOnlyShape = 3;
constexpr Index kStepsAtTheOnlyShape = 16;

constexpr Index kLargestSide = Index{1} << 22;
constexpr Index kLargestOpeningBatch = 32;

// Rows and batches grow more slowly than other dims, and are the first to shrink.
constexpr double kSlowPower = 1.0 / 3;

enum class Form {
  square,     // the largest sides, with one batch, one head, and the usual filter
  every_dim,  // batches and heads grow too
  few_rows,   // for ops of many dims, which cannot all be large
};

Growth growth_of(const OpSchema& op, const DimSpec& dim, Form form) {
  if (!dim.favourites.empty()) {
    std::vector<Index> sizes = dim.favourites;
    std::ranges::sort(sizes);
    const std::vector<std::string>& axes = op.operands.front().axes;
    const bool counts_heads = !is_head_size(op, dim) && std::ranges::count(axes, dim.name) > 0;
    const Index size = form == Form::every_dim ? sizes.back()
                       : counts_heads          ? sizes.front()
                                               : sizes[(sizes.size() - 1) / 2];
    // A head's size, unlike a length, is never small, so it is the last to shrink.
    return is_head_size(op, dim) ? Growth{sizes.front(), size, 2} : Growth{std::min<Index>(size, 1), size};
  }
  const Index high = dim.usual_largest > 0 ? std::min(dim.usual_largest, kLargestSide) : kLargestSide;
  if (dim.default_value == 1)
    return {1, form == Form::square ? 1 : std::min(high, kLargestOpeningBatch), kSlowPower};
  if (form == Form::few_rows && dim.role == DimRole::row) return {1, std::min<Index>(high, 2)};
  return {1, high};
}

ScalableShape shape_of(const Harness& harness, Form form, bool ragged = false) {
  ScalableShape shape{.ragged = ragged};
  const OpSchema& op = harness.op().schema();
  for (const DimSpec& dim : op.dims) shape.dims.push_back(growth_of(op, dim, form));
  return shape;
}

// The case's own sizes, or as much of them as can be afforded.
ScalableShape shape_up_to(const Harness& harness, const Case& test_case) {
  ScalableShape shape;
  for (std::size_t dim = 0; dim < test_case.dims.size(); ++dim) {
    const bool is_row = harness.op().schema().dims[dim].role == DimRole::row;
    shape.dims.push_back({1, std::max<Index>(test_case.dims[dim].value, 1), is_row ? kSlowPower : 1});
  }
  return shape;
}

ScalableShape shape_with_size(const Harness& harness, std::size_t dim, Index size) {
  ScalableShape shape = shape_of(harness, Form::square);
  for (std::size_t other = 0; other < shape.dims.size(); ++other) {
    // With one row or one term, too many faults could not show.
    const bool is_free = harness.op().schema().dims[other].usual_largest == 0;
    if (is_free) shape.dims[other].low = std::min<Index>(shape.dims[other].high, 2);
  }
  shape.dims[dim] = {size, size};
  return shape;
}

// The dims to make tall: rows first, then summed dims, and at most three.
std::vector<std::size_t> tall_dims(const Harness& harness) {
  const std::vector<DimSpec>& specs = harness.op().schema().dims;
  std::vector<std::size_t> dims;
  for (std::size_t dim = 0; dim < specs.size(); ++dim) {
    if (can_be_long(harness, dim, SizeClass::tall) &&
        (specs[dim].role == DimRole::row || specs[dim].default_value > 1))
      dims.push_back(dim);
  }
  std::ranges::stable_sort(dims, {}, [&](std::size_t dim) { return specs[dim].role; });
  dims.resize(std::min<std::size_t>(dims.size(), 3));
  return dims;
}

// Tall cases use f32 if they can: f64 takes three times as long to judge, and 16 bits cannot hold a long sum.
std::size_t tall_signature(const Harness& harness) {
  const std::vector<Signature>& all = harness.signatures();
  const auto f32 = std::ranges::find(all, DType::f32, [](const Signature& each) { return each.front(); });
  return static_cast<std::size_t>(f32 - all.begin());
}

// All but the last quarter of each row.
void pad_logits(const Op& op, Case& test_case) {
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    if (op.schema().operands[operand].content != Content::logits) continue;
    test_case.operands[operand].recipe = {.kind = RecipeKind::padded,
                                          .axis = op.axis_with(operand, DimRole::reduction).value_or(-1),
                                          .count = std::max<Index>(op.terms(test_case) / 4 * 3, 1)};
  }
  op.repair(test_case);
}

}  // namespace

OpeningBudget opening_budget(const Harness& harness, double runs, double core_seconds) {
  const Target& target = harness.target();
  const bool on_gpu = target.device == DeviceKind::gpu;
  const double length = runs < kUsualRuns
                            ? std::pow(runs / kUsualRuns, 2)
                            : std::clamp(runs / kRunsWorthTheUsualBudget, 1.0, kLongSearchFactor);
  // A framework may compile a GPU kernel for each new shape.
  const double share_of_runs = on_gpu && target.worker_kind == WorkerKind::python ? 0.1 : 0.25;
  const double essentials =
      std::min(std::floor((runs + 1) / 2), 2.0 * static_cast<double>(harness.signatures().size()));
  constexpr double kMostCases = 2000;
  return {std::min(kUsualBudget * length * (on_gpu ? kGpuFactor : 1), core_seconds * 1e9 / 2),
          static_cast<Index>(std::clamp(runs * share_of_runs, essentials, kMostCases))};
}

OpeningPlan::OpeningPlan(const Harness& harness, const OpeningBudget& budget, std::uint64_t seed)
    : harness_(harness), budget_(budget.cost), seed_(hash_text(harness.target().name, seed)) {
  Random random(seed_);
  const bool is_users = harness.op().budget_source() != BudgetSource::proven;
  if (is_users) budget_ *= kPartForAUsersOp;
  const std::size_t signatures = harness.signatures().size();
  const auto any_base = [&] { return base_case(random.bits()); };

  // A kernel that is for one shape is tried at that, whatever it costs, and more than once in case it keeps
  // state.
  Case other = base_case(0);
  ++other.dims.front().value;
  const bool is_for_one_shape = !harness.op().is_promised(other);
  for (Index i = 0; is_for_one_shape && i < kFirstStepsAtTheOnlyShape; ++i)
    steps_.push_back(at_the_only_shape(i));
  // The op's default sizes are small, and so give the plainest finding; a user's are those of their model.
  for (std::size_t i = 0; i < signatures; ++i) {
    const Case base = base_case(i);
    steps_.push_back(
        {base, shape_up_to(harness, base),
         std::max(budget_ * kUsualSizesShare / static_cast<double>(signatures), kLeastLargeCost)});
  }
  // The cheapest large cases come first, as a fault is confirmed and shrunk sooner in those.
  for (std::size_t i = 0; i < signatures; ++i) {
    const double cost = std::max(budget_ * kFirstLargeShare, i == 0 ? kFirstLargeCost : 0);
    if (cost >= kLeastLargeCost) steps_.push_back({base_case(i), shape_of(harness, Form::square), cost});
  }
  essentials_ = size();
  if (!is_users) add_model_shape();
  add_padded_logits();

  const std::vector<DimSpec>& dims = harness.op().schema().dims;
  add_large(any_base(), shape_of(harness, Form::every_dim, true), kOtherFormShare);
  const std::vector<std::size_t> tall = tall_dims(harness);
  const std::size_t usual = tall_signature(harness);
  if (!tall.empty())
    add_large(base_case(usual), {}, kFirstTallShare / (is_users ? kPartForAUsersOp : 1), tall.front());
  const std::size_t largest = random.bits() % signatures;
  add_large(base_case(largest), shape_of(harness, Form::square), kLargestShare);
  for (std::size_t i = 1; i < signatures; ++i)
    add_large(base_case(largest + i), shape_of(harness, Form::square),
              kEachDtypeShare / static_cast<double>(std::max<std::size_t>(signatures - 1, 2)));
  for (std::size_t i = 1; i < tall.size(); ++i)
    add_large(base_case(usual), {}, kOtherTallShare / static_cast<double>(tall.size() - 1), tall[i]);
  // Each dtype may have a kernel of its own, with its own limit on the rows.
  for (std::size_t i = 1; i < signatures && !tall.empty() && dims[tall.front()].role == DimRole::row; ++i)
    add_large(base_case(usual + i), {}, kFirstTallShare / static_cast<double>(signatures - 1), tall.front());
  add_one_long_dim(random);
  if (dims.size() > 2) add_large(any_base(), shape_of(harness, Form::every_dim), kOtherFormShare);
  if (dims.size() > 3) add_large(any_base(), shape_of(harness, Form::few_rows), kOtherFormShare);
  add_named_shapes(random);
  if (is_users && dims.size() > 2) add_longer_than_declared(random);
  add_other_settings(random);
  add_small_heads(random);

  // Interleave the common model sizes with the costly cases, so that a search that is cut short has had both.
  constexpr std::size_t kSizesBetweenCostlyCases = 32;
  const std::vector<Step> sizes = model_size_steps(budget.cases - size(), random);
  const std::vector<Step> costly(steps_.begin() + essentials_, steps_.end());
  steps_.resize(static_cast<std::size_t>(essentials_));
  std::size_t next = 0;
  for (std::size_t i = 0; i < sizes.size() || next < costly.size(); ++i) {
    if (next < costly.size() && (i == (next + 1) * kSizesBetweenCostlyCases || i >= sizes.size()))
      steps_.push_back(costly[next++]);
    if (i < sizes.size()) steps_.push_back(sizes[i]);
  }
  for (Index i = 0; is_for_one_shape && kFirstStepsAtTheOnlyShape + i < kStepsAtTheOnlyShape; ++i)
    steps_.insert(steps_.begin() + std::min(size(), essentials_ + 2 * i),
                  at_the_only_shape(kFirstStepsAtTheOnlyShape + i));
  steps_.resize(static_cast<std::size_t>(std::min(size(), budget.cases)));
}

Case OpeningPlan::base_case(std::size_t signature) const {
  Case test_case = harness_.default_case();
  set_dtypes(test_case, harness_.signatures()[signature % harness_.signatures().size()]);
  return test_case;
}

OpeningPlan::Step OpeningPlan::at_the_only_shape(Index time) const {
  Step step{
      .base = base_case(0), .is_as_it_is = true, .draws_values = time > std::ssize(kScalesAtTheOnlyShape)};
  if (time == 0 || step.draws_values) return step;
  for (Operand& operand : step.base.operands)
    operand.recipe = {.scale = kScalesAtTheOnlyShape.at(static_cast<std::size_t>(time - 1))};
  return step;
}

void OpeningPlan::add_large(const Case& base, ScalableShape shape, double share,
                            std::optional<std::size_t> tall_dim) {
  if (budget_ * share >= kLeastLargeCost)
    steps_.push_back({base, std::move(shape), budget_ * share, tall_dim});
}

std::optional<Case> OpeningPlan::with_first_attribute_changed(Random& random) const {
  const std::vector<AttributeSpec>& attributes = harness_.op().schema().attributes;
  if (attributes.empty() || attributes.front().samples.empty()) return std::nullopt;
  Case changed = base_case(random.bits());
  changed.attributes.front().value = random.pick(attributes.front().samples);
  harness_.limits().snap_settings(changed);
  return changed;
}

// Whole or not at all, in each dtype.
void OpeningPlan::add_model_shape() {
  ScalableShape shape;
  for (const Index extent : model_shape(harness_.op().schema())) shape.dims.push_back({extent, extent});
  const double cost = budget_ * kModelShapeShare;
  for (std::size_t i = 0; i < harness_.signatures().size() && !shape.dims.empty(); ++i) {
    if (least_cost(harness_, base_case(i), shape) <= cost) steps_.push_back({base_case(i), shape, cost});
  }
  // A function that compiles for seconds gets through few steps, so the first of these is its second.
  if (size() > essentials_ && harness_.target().worker_kind == WorkerKind::python) {
    std::rotate(steps_.begin() + 1, steps_.begin() + essentials_, steps_.begin() + essentials_ + 1);
    ++essentials_;
  }
}

// Attention costs the square of its length, and reaches furthest with the smallest heads. Its first attribute
// makes it causal, as in most models.
void OpeningPlan::add_small_heads(Random& random) {
  const OpSchema& op = harness_.op().schema();
  for (std::size_t dim = 0; dim < op.dims.size(); ++dim) {
    if (!is_head_size(op, op.dims[dim])) continue;
    ScalableShape shape = shape_of(harness_, Form::square, true);
    shape.dims[dim].high = shape.dims[dim].low;
    Case base = with_first_attribute_changed(random).value_or(base_case(0));
    for (const Signature& signature : harness_.signatures()) {
      set_dtypes(base, signature);
      add_large(base, shape, kLargestShare / static_cast<double>(harness_.signatures().size()));
    }
  }
}

// Between the square cases and the tall ones: a long sum over whole tiles, or many rows of some width. Each
// is tried in every dtype, and with the first attribute changed.
void OpeningPlan::add_one_long_dim(Random& random) {
  const OpSchema& op = harness_.op().schema();
  std::vector<Case> bases;
  for (std::size_t i = 0; i < harness_.signatures().size(); ++i) bases.push_back(base_case(i));
  if (std::optional<Case> changed = with_first_attribute_changed(random))
    bases.push_back(std::move(*changed));
  std::vector<ScalableShape> shapes;
  for (std::size_t dim = 0; dim < op.dims.size(); ++dim) {
    ScalableShape shape = shape_of(harness_, Form::square);
    if (shape.dims[dim].high < kLargestSide) continue;
    shape.dims[dim].power = 2;
    shapes.push_back(std::move(shape));
  }
  for (const ScalableShape& shape : shapes) {
    for (const Case& base : bases)
      add_large(base, shape, kOneLongDimShare / static_cast<double>(shapes.size() * bases.size()));
  }
}

// A short prompt in a batch of long ones is padded on the left, so whole tiles of its row are masked.
void OpeningPlan::add_padded_logits() {
  const OpSchema& op = harness_.op().schema();
  if (std::ranges::count(op.operands, Content::logits, &OperandSpec::content) == 0) return;
  const Index first = size();
  for (std::size_t i = 0; i < harness_.signatures().size(); ++i)
    add_large(base_case(i), shape_of(harness_, Form::few_rows), kFirstLargeShare);
  for (Step& step : std::span(steps_).subspan(static_cast<std::size_t>(first))) step.pads_logits = true;
}

// The layers of real networks that benchmarks run.
void OpeningPlan::add_named_shapes(Random& random) {
  const auto* workloads = dynamic_cast<const Workloads*>(&harness_.op());
  if (workloads == nullptr) return;
  for (const NamedShape& named : workloads->named_shapes()) {
    if (named.name == "small" || named.name == "square" || named.name == "tall") continue;
    Case base = base_case(random.bits());
    for (const auto& [name, extent] : named.dims) base.dim(name) = extent;
    for (const auto& [name, value] : named.attributes) base.attribute(name) = value;
    add_large(base, shape_up_to(harness_, base), kOtherFormShare);
  }
}

// A user's model with one dim longer, and the others as they are: a longer context, with the same heads.
void OpeningPlan::add_longer_than_declared(Random& random) {
  const std::vector<DimSpec>& dims = harness_.op().schema().dims;
  const auto free_dims = static_cast<double>(std::ranges::count(dims, 0, &DimSpec::usual_largest));
  for (std::size_t dim = 0; dim < dims.size(); ++dim) {
    if (dims[dim].usual_largest > 0) continue;
    const Case base = base_case(random.bits());
    ScalableShape shape;
    for (const auto& each : base.dims) shape.dims.push_back({each.value, each.value});
    shape.dims[dim].high = std::max(shape.dims[dim].low, kLargestSide);
    add_large(base, std::move(shape), kLargestShare / free_dims);
  }
}

// Each attribute, optional operand and order of an operand can choose another kernel: a causal one, say.
void OpeningPlan::add_other_settings(Random& random) {
  const OpSchema& op = harness_.op().schema();
  std::vector<Case> bases;
  const auto add = [&](auto change) {
    const Case usual = base_case(random.bits());
    Case test_case = usual;
    change(test_case);
    harness_.limits().snap_settings(test_case);
    if (test_case != usual) bases.push_back(std::move(test_case));
  };
  for (const AttributeSpec& spec : op.attributes) {
    if (!spec.samples.empty())
      add([&](Case& test_case) { test_case.attribute(spec.name) = random.pick(spec.samples); });
  }
  const Layout transposed{.order = Order::col};
  const Layout channels_last{.order = Order::channels_last};
  for (std::size_t i = 0; i < op.operands.size(); ++i) {
    const OperandSpec& spec = op.operands[i];
    if (spec.optional)
      add([&](Case& test_case) { test_case.operands[i].omitted = !test_case.operands[i].omitted; });
    const Layout& other = spec.axes.size() == 4 ? channels_last : transposed;
    if (i < 2 && spec.axes.size() > 1 && harness_.target().takes(other))
      add([&](Case& test_case) { test_case.operands[i].layout = other; });
  }
  // Models give all their images, or all the operands of attention, one order.
  const Layout together{.order = has_masked_scores(harness_.op()) ? tokens_first() : Order::channels_last};
  if (op.operands.front().axes.size() == 4 && harness_.target().takes(together)) {
    add([&](Case& test_case) { give_one_order(harness_, 4, together.order, test_case); });
  }
  for (const Case& base : bases) {
    add_large(base, shape_of(harness_, Form::square, random.chance(0.5)),
              2 * kOtherFormShare / static_cast<double>(std::max<std::size_t>(bases.size(), 4)));
  }
}

// One dim has a model's size, and the others are as large as what is left of the budget allows. Every size is
// tried in one dtype before any is tried in a second.
std::vector<OpeningPlan::Step> OpeningPlan::model_size_steps(Index most, Random& random) const {
  struct Candidate {
    double place;
    std::size_t dim;
    Index size;
    std::size_t signature;
  };
  const std::size_t dims = harness_.op().schema().dims.size();
  std::vector<Candidate> candidates;
  for (std::size_t dim = 0; dim < dims; ++dim) {
    if (harness_.limits().leader_of(dim) != dim) continue;
    const std::vector<Index> sizes = model_sizes(harness_, dim);
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const std::size_t first = random.bits() >> 32;
      for (std::size_t round = 0; round < harness_.signatures().size(); ++round) {
        const double place =
            static_cast<double>(round) + static_cast<double>(i) / static_cast<double>(sizes.size());
        candidates.push_back({place, dim, sizes[i], first + round});
      }
    }
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::place);

  const double total = budget_ * kModelSizesShare;
  constexpr double kLargestPart = 0.1;
  double left = total;
  std::vector<Step> steps;
  std::vector<std::size_t> dim_of_step;
  for (const auto& [place, dim, size, signature] : candidates) {
    if (std::ssize(steps) >= most) break;
    Step step{base_case(signature), shape_with_size(harness_, dim, size)};
    step.cost = least_cost(harness_, step.base, step.shape);
    if (step.cost > std::min(left, total * kLargestPart)) continue;
    left -= step.cost;
    steps.push_back(std::move(step));
    dim_of_step.push_back(dim);
  }
  // What is left is split equally among the dims, so that the few head sizes are each tried at long lengths.
  left = std::max(left, total / 4);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const auto of_its_dim = static_cast<double>(std::ranges::count(dim_of_step, dim_of_step[i]));
    steps[i].cost += left / static_cast<double>(dims) / of_its_dim;
  }
  return steps;
}

std::optional<Case> OpeningPlan::make(Index number) const {
  Random random(seed_ + static_cast<std::uint64_t>(number));
  const Step& step = steps_[static_cast<std::size_t>(number % size())];
  const bool is_repeat = number >= size();
  Case base = step.base;
  draw_seed(random, base);
  if (step.is_as_it_is) {
    if (step.draws_values || is_repeat) {
      // Extreme values could only give a hazard, as every other shape does at less cost.
      base = with_new_values(harness_, std::move(base), random);
      keep_values_within({.only_ordinary = true}, harness_.op(), base);
      harness_.op().repair(base);
    }
    return is_valid(harness_, base) ? std::optional(base) : std::nullopt;
  }
  if (is_repeat) {
    set_dtypes(base, random.pick(harness_.signatures()));
    draw_ordinary_settings(harness_, random, base);
  }
  std::optional<Case> test_case = step.tall_dim
                                      ? tallest_case(harness_, base, *step.tall_dim, step.cost, random)
                                      : largest_case(harness_, base, step.shape, step.cost, random);
  if (test_case && step.pads_logits) pad_logits(harness_.op(), *test_case);
  // Extreme values can take far longer to judge than the model says.
  if (test_case && is_repeat && harness_.cost(*test_case) <= cost_limit(SizeClass::large, harness_)) {
    test_case = with_new_values(harness_, std::move(*test_case), random);
    harness_.op().repair(*test_case);
  }
  return test_case;
}

}  // namespace ulpfuzz
