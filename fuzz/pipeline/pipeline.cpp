#include "fuzz/pipeline/pipeline.hpp"

#include <fmt/format.h>

#include <set>

#include "core/names.hpp"
#include "core/quantity.hpp"
#include "core/recipe_catalog.hpp"
#include "kernels/runtime/arena.hpp"
#include "kernels/runtime/watchdog.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kMostSteps = 10'000;
constexpr std::array<const char*, 2> kOptimizers{"sgd", "adam"};
constexpr int kImageRank = 4;

// Leaves a stage's option at the default of whichever target the stage has.
constexpr const char* kDefaultChoice = "default";

// A pipeline costs more than its stages' checks, because the second run calls each stage again.
constexpr double kCostOverChecks = 1.3;

OpSchema schema_of(const Network& network) {
  OpSchema schema{.name = "pipeline." + network.name,
                  .summary = network.summary,
                  .dims = network.dims,
                  .attributes = {{"lr", 0.01, {1e-3, 0.1, 1}}}};
  schema.dims.push_back({"steps", "step", network.steps, DimRole::other, 10, {1, 2, 3}});
  for (const auto& dim : network.derived_dims) schema.derived_dims.push_back({dim.name, "element", 1});
  const auto add = [&](const NetworkTensor& tensor, Access access) {
    schema.operands.push_back({.name = tensor.name,
                               .access = access,
                               .axes = tensor.axes,
                               .content = tensor.label_dim.empty() ? Content::numbers : Content::labels,
                               .label_dim = tensor.label_dim});
  };
  for (const NetworkTensor& tensor : network.data) add(tensor, Access::input);
  for (const NetworkTensor& tensor : network.parameters) add(tensor, Access::in_place);
  return schema;
}

// "a=x b=y"
std::vector<Setting<std::string>> pairs_in(std::string_view text) {
  std::vector<Setting<std::string>> pairs;
  for (const std::string& word : split(text, ' ')) {
    const std::vector<std::string> sides = split(word, '=');
    pairs.push_back({sides.at(0), sides.at(1)});
  }
  return pairs;
}

std::vector<Wire> wires_in(std::string_view text, const Op& op) {
  std::vector<Wire> wires(op.schema().operands.size());
  for (const auto& [operand, tensor] : pairs_in(text)) {
    wires[find_name("operand", operand, names_in(op.schema().operands))] = {
        tensor.substr(0, tensor.find('.')), tensor.ends_with(".T")};
  }
  return wires;
}

bool takes_dtype(const Harness& harness, DType dtype) {
  return std::ranges::count(harness.signatures(), harness.usual_signature(dtype)) > 0;
}

Order image_order(const Case& test_case) {
  const auto format = std::ranges::find(test_case.options, "format", &Setting<std::string>::name);
  return format != test_case.options.end() ? parse_order(format->value) : Order::row;
}

// The target's option that "stage.option" stands for, if it has one that takes this value.
const OptionSpec* own_option(const Target& target, const Setting<std::string>& given) {
  const auto own =
      std::ranges::find(target.options, given.name.substr(given.name.find('.') + 1), &OptionSpec::name);
  if (own == target.options.end()) return nullptr;
  if (!own->choices.empty()) return std::ranges::count(own->choices, given.value) > 0 ? &*own : nullptr;
  try {
    own->parse(given.value);
    return &*own;
  } catch (const InputError&) {
    return nullptr;
  }
}

}  // namespace

Pipeline::Pipeline(const Network& network, const Candidates& candidates, bool fixed)
    : CompositeOp(schema_of(network)), network_(network) {
  OptionSpec optimizer{"optimizer", {kOptimizers.begin(), kOptimizers.end()}, 0, std::ssize(kOptimizers) - 1};
  optimizer.default_value = optimizer.parse(network.optimizer);
  options_.push_back(optimizer);
  if (network.data.front().axes.size() == kImageRank) options_.push_back({"format", {"nchw", "nhwc"}, 0, 1});
  for (const auto* stages : {&network.forward, &network.backward}) {
    for (const NetworkStage& stage : *stages) {
      Slot& slot = add_slot(stage.name, candidates(stage.op), fixed);
      for (const auto& [name, formula] : pairs_in(stage.settings))
        slot.settings.push_back({name, AxisFormula(formula)});
      slot.wires = wires_in(stage.operands, slot.candidates.front()->op());
    }
  }
  for (const char* op : kOptimizers) add_slot(op, candidates(op), fixed);
  check_wires();
}

Pipeline::Slot& Pipeline::add_slot(const std::string& name, std::vector<const Harness*> candidates,
                                   bool fixed) {
  if (fixed) candidates.resize(1);
  Slot slot{name, std::move(candidates), options_.size()};
  options_.push_back({name});
  for (const Harness* candidate : slot.candidates) {
    options_[slot.option].choices.push_back(candidate->target().name);
    if (fixed) break;
    for (const OptionSpec& own : candidate->target().options) {
      auto shared = std::ranges::find(options_, name + "." + own.name, &OptionSpec::name);
      if (shared == options_.end()) {
        shared = options_.insert(shared, own.choices.empty() ? own : OptionSpec{.choices = {kDefaultChoice}});
        shared->name = name + "." + own.name;
      }
      for (const std::string& choice : own.choices) {
        if (!shared->choices.empty() && std::ranges::count(shared->choices, choice) == 0)
          shared->choices.push_back(choice);
      }
    }
  }
  slot.options_end = options_.size();
  for (OptionSpec& option : std::span(options_).subspan(slot.option)) {
    if (!option.choices.empty()) option.high = std::ssize(option.choices) - 1;
  }
  return slots_.emplace_back(std::move(slot));
}

// A tensor that nothing has written would read as zeros, and a misspelt name would go unnoticed.
void Pipeline::check_wires() const {
  const std::vector<std::string> given = names_in(schema().operands);
  std::set<std::string> known(given.begin(), given.end());
  const auto require_known = [&](const std::string& tensor) {
    if (!known.contains(tensor))
      throw std::logic_error(fmt::format("{} reads {} before it is written", schema().name, tensor));
  };
  for (const Slot& slot : network_slots()) {
    if (network_.loss && &slot == &slots_[network_.forward.size()]) {
      require_known(network_.loss->output);
      require_known(network_.loss->wanted);
      known.insert(network_.loss->gradient);
    }
    const Op& op = slot.candidates.front()->op();
    const Case plain = op.default_case();
    for (int operand = 0; operand < op.operand_count(); ++operand) {
      const std::string& tensor = slot.wires[operand].tensor;
      const bool is_left_out = tensor.empty() && op.schema().operands[operand].optional;
      if (is_read(op.access(plain, operand)) && !is_left_out) require_known(tensor);
      if (!tensor.empty()) known.insert(tensor);
    }
  }
  for (const NetworkTensor& parameter : network_.parameters) require_known("grad_" + parameter.name);
}

std::span<const Pipeline::Slot> Pipeline::network_slots() const {
  return std::span(slots_).first(slots_.size() - kOptimizers.size());
}

std::vector<std::string> Pipeline::dtypes() const {
  std::vector<std::string> names;
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16, DType::f64}) {
    const auto takes = [&](const Slot& slot) { return takes_dtype(*slot.candidates.front(), dtype); };
    if (std::ranges::all_of(slots_, takes)) names.emplace_back(name_of(dtype));
  }
  return names;
}

std::string Pipeline::libraries() const {
  std::set<std::string> names;
  for (const Slot& slot : slots_) {
    for (const Harness* candidate : slot.candidates) {
      const char* text = candidate->target().module.libraries;
      if (text != nullptr && *text != '\0') names.insert(text);
    }
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

void Pipeline::set_default_values(Case& test_case) const {
  for (const auto* tensors : {&network_.data, &network_.parameters}) {
    for (const NetworkTensor& tensor : *tensors) {
      Recipe& recipe = test_case.operand(tensor.name).recipe = recipe_named(tensor.recipe);
      recipe.scale = tensor.scale;
    }
  }
}

// An operand has the dtype that the first stage to use it expects: batch norm keeps its weights in f32.
DType Pipeline::usual_dtype(DType main, int operand) const {
  for (const Slot& slot : network_slots()) {
    const auto wire = std::ranges::find(slot.wires, schema().operands[operand].name, &Wire::tensor);
    if (wire != slot.wires.end())
      return slot.candidates.front()->op().usual_dtype(main, static_cast<int>(wire - slot.wires.begin()));
  }
  return main;
}

Index Pipeline::evaluate(const AxisFormula& formula, const Case& test_case) const {
  return formula.length([&](std::string_view dim) { return extent(test_case, dim); });
}

Index Pipeline::derived_extent(const Case& test_case, std::string_view dim) const {
  return evaluate(AxisFormula(std::ranges::find(network_.derived_dims, dim, &Setting<Formula>::name)->value),
                  test_case);
}

const std::string& Pipeline::optimizer(const Case& test_case) { return test_case.options.front().value; }

Case Pipeline::with_other_optimizer(Case test_case) const {
  test_case.options.front().value = kOptimizers.at(1 - options_.front().parse(optimizer(test_case)));
  return test_case;
}

const Harness& Pipeline::chosen(const Slot& slot, const Case& test_case) const {
  return *slot.candidates[options_[slot.option].parse(test_case.options[slot.option].value)];
}

Stage Pipeline::begin_stage(const Slot& slot, const Case& test_case, DType dtype) const {
  const Harness& harness = chosen(slot, test_case);
  const Target& target = harness.target();
  Stage stage{slot.name, &harness, harness.default_case(), slot.wires};
  stage.test_case.seed = test_case.seed;
  set_dtypes(stage.test_case, harness.usual_signature(dtype));
  for (std::size_t i = slot.option + 1; i < slot.options_end; ++i) {
    const Setting<std::string>& given = test_case.options[i];
    if (given.value == options_[i].spell(options_[i].default_value)) continue;
    const OptionSpec* own = own_option(target, given);
    if (own == nullptr) {
      throw InputError(fmt::format("options: {}={} does not apply to {}, the target of stage {}", given.name,
                                   given.value, target.name, slot.name));
    }
    stage.test_case.options[own - target.options.data()].value = given.value;
  }
  return stage;
}

Stage Pipeline::network_stage(const Slot& slot, const Case& test_case) const {
  Stage stage = begin_stage(slot, test_case, test_case.operands.front().dtype);
  const Op& op = stage.harness->op();
  for (const auto& [name, formula] : slot.settings) {
    if (std::ranges::count(op.schema().dims, name, &DimSpec::name) > 0) {
      stage.test_case.dim(name) = evaluate(formula, test_case);
    } else {
      stage.test_case.attribute(name) = static_cast<double>(evaluate(formula, test_case));
    }
  }
  for (int index = 0; index < op.operand_count(); ++index) {
    const OperandSpec& spec = op.schema().operands[index];
    Operand& operand = stage.test_case.operands[index];
    operand.omitted = spec.optional && slot.wires[index].tensor.empty();
    if (spec.axes.size() == kImageRank) operand.layout.order = image_order(test_case);
    if (slot.wires[index].transposed) operand.layout.order = Order::col;
  }
  op.complete(stage.test_case);
  return stage;
}

// An optimizer's operands are the parameter as one row, its gradient, and then a state that starts at zero.
Stage Pipeline::update_stage(const Slot& slot, const Case& test_case, int operand) const {
  const std::string& parameter = test_case.operands[operand].name;
  Stage stage = begin_stage(slot, test_case, usual_dtype(test_case.operands.front().dtype, operand));
  stage.name = "update_" + parameter;
  stage.test_case.dims.at(0).value = 1;
  stage.test_case.dims.at(1).value = element_count(geometry(test_case, operand).shape);
  stage.test_case.attribute("lr") = test_case.attribute("lr");
  stage.wires = {{parameter}, {"grad_" + parameter}};
  for (const Operand& state : std::span(stage.test_case.operands).subspan(stage.wires.size()))
    stage.wires.push_back({parameter + "." + state.name});
  return stage;
}

std::vector<Stage> Pipeline::stages(const Case& test_case) const {
  std::vector<Stage> list;
  for (const Slot& slot : network_slots()) list.push_back(network_stage(slot, test_case));
  const Slot& update = slots_[network_slots().size() + options_.front().parse(optimizer(test_case))];
  for (auto operand = static_cast<int>(network_.data.size()); operand < operand_count(); ++operand)
    list.push_back(update_stage(update, test_case, operand));
  return list;
}

double Pipeline::work(const Case& test_case) const {
  double total = 0;
  for (const Stage& stage : stages(test_case)) total += stage.harness->op().work(stage.test_case);
  return total * static_cast<double>(test_case.dim("steps"));
}

double Pipeline::cost(const Case& test_case) const {
  double total = 0;
  for (const Stage& stage : stages(test_case)) total += stage.harness->cost(stage.test_case);
  return kCostOverChecks * total * static_cast<double>(test_case.dim("steps"));
}

void Pipeline::validate_rules(const Case& test_case) const {
  if (test_case.dim("steps") < 1 || test_case.dim("steps") > kMostSteps)
    throw InputError(fmt::format("steps must be from 1 to {}", with_commas(kMostSteps)));
  // Two runs keep every tensor, and each tensor is an operand of some stage.
  double bytes = 0;
  for (const Stage& stage : stages(test_case)) {
    within("stage " + stage.name, [&] { stage.harness->validate(stage.test_case); });
    bytes += 2 * static_cast<double>(Arena::image_bytes(stage.harness->placements(stage.test_case)));
  }
  require_host_memory(bytes);
  for (const Slot& slot : std::span(slots_).last(kOptimizers.size()))
    begin_stage(slot, test_case, DType::f32);
}

void Pipeline::repair_rules(Case& test_case) const {
  const Layout images{.order = image_order(test_case)};
  for (const Slot& slot : slots_) {
    const auto fits = [&](const Harness* harness) {
      const bool has_images = harness->op().schema().operands.front().axes.size() == kImageRank;
      return takes_dtype(*harness, test_case.operands.front().dtype) &&
             (!has_images || harness->target().takes(images));
    };
    if (!fits(&chosen(slot, test_case)))
      test_case.options[slot.option].value = options_[slot.option].spell(0);
    const Target& target = chosen(slot, test_case).target();
    for (std::size_t i = slot.option + 1; i < slot.options_end; ++i) {
      if (own_option(target, test_case.options[i]) == nullptr)
        test_case.options[i].value = options_[i].spell(options_[i].default_value);
    }
  }
}

Reference Pipeline::reference(const Case& /*test_case*/, const Tensors& /*inputs*/,
                              const Contract& /*contract*/) const {
  throw std::logic_error("a pipeline is judged stage by stage");
}

// The watchdog is told of each call, so that a crash in a target's `supports` is traced to the right stage.
std::optional<std::string> Pipeline::stage_refusal(const Case& test_case) const {
  Index call = 0;
  for (const Stage& stage : stages(test_case)) {
    Watchdog::on_this_thread().enter_call(++call);
    if (const auto reason = stage.harness->call_refusal(stage.test_case))
      return fmt::format("stage {}, on {}: {}", stage.name, stage.test_case.target, *reason);
  }
  return std::nullopt;
}

}  // namespace ulpfuzz
