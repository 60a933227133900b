#include "check/user_ops/module_op.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "check/user_ops/description.hpp"
#include "check/user_ops/reference_call.hpp"
#include "check/user_ops/work_model.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"
#include "core/recipe_catalog.hpp"
#include "kernels/runtime/abi_structs.hpp"
#include "kernels/runtime/status.hpp"
#include "kernels/runtime/watchdog.hpp"
#include "reference/estimate/estimated_reference.hpp"

namespace ulpfuzz {
namespace {

// Rough costs of estimating a budget, in multiply-adds of the built-in matmul's fast reference.
constexpr double kBlackBoxWorkPerTerm = 10;
constexpr double kBlackBoxWorkPerElement = 50;
constexpr double kBlackBoxWorkPerIntermediate = 200;

// Memory per element: copies as doubles and the results on perturbed inputs, twice over while a second
// contract is tried.
constexpr double kBlackBoxBytesPerInput = 40;
constexpr double kBlackBoxBytesPerOutput = 160;
constexpr double kBlackBoxBytesPerIntermediate = 32;

// A target's limits may force other dims to be long while one is timed, so the size is capped.
constexpr double kMostElementsTimed = 0x1p25;

// This thread's processor time, which a busy machine hardly changes.
double processor_seconds() {
  timespec time{};
  if (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time) != 0)
    throw EnvironmentError("cannot read the processor's clock");
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

bool is_index_below(double value, Index count) {
  return value >= 0 && value < static_cast<double>(count) && value == std::floor(value);
}

// A bad index must be refused before the target runs, or the target would read outside its operands.
void require_indices(const Operand& operand, Index count) {
  const auto fits = [&](double value) { return is_index_below(value, count); };
  const Recipe& recipe = operand.recipe;
  const bool recipe_fits =
      recipe.sign == Sign::natural && ((recipe.kind == RecipeKind::labels && recipe.count <= count) ||
                                       (recipe.kind == RecipeKind::constant && fits(value_of(recipe))));
  if (count > 0 && (recipe_fits || !operand.literal.empty() || operand.file) &&
      std::ranges::all_of(operand.literal, fits) &&
      std::ranges::all_of(operand.overrides, fits, &Override::value))
    return;
  throw InputError(
      fmt::format("operand {}: its values must be whole numbers under {}: the recipe labels, one "
                  "number or a list",
                  operand.name, with_commas(count)));
}

class ModuleOp final : public BlackBoxOp {
 public:
  explicit ModuleOp(OpDescription description)
      : BlackBoxOp(description.schema), description_(std::move(description)) {}

  bool evaluate(const Case& test_case, Arguments& arguments, Evaluation how) const override {
    return !call_reference(*this, description_.abi, test_case, arguments, how);
  }

  void evaluate_or_throw(const Case& test_case, Arguments& arguments, Evaluation how) const override {
    if (how == Evaluation::given) require_domains(test_case, arguments);
    if (const auto refusal = call_reference(*this, description_.abi, test_case, arguments, how)) {
      throw UnsupportedCase(fmt::format("the reference refuses {}: {}",
                                        how == Evaluation::given ? "it" : "inputs very near these",
                                        *refusal));
    }
  }

  bool has_own_budget() const override { return description_.abi.budget != nullptr; }

  void apply_own_budget(const Case& test_case, Arguments& arguments) const override {
    call_budget(*this, description_.abi, test_case, arguments);
  }

  double budget_scale() const override {
    return description_.abi.budget_scale > 0 ? description_.abi.budget_scale : 1;
  }

  // An output that lacks a dim of the others, as a weight's gradient lacks the rows, is a sum over it too.
  Index terms_of(const Case& test_case, int operand) const override {
    double lacking = 1;
    for (const DimSpec& dim : schema().dims) {
      if (dim.role != DimRole::reduction && !description_.has_dim(operand, dim.name))
        lacking *= static_cast<double>(test_case.dim(dim.name));
    }
    return std::max<Index>(terms(test_case) + static_cast<Index>(std::min(lacking, 0x1p56)) - 1, 1);
  }

  // An estimated budget is no tighter on exact data, so long sums need sparse data to show a lost term.
  bool sums_exactly() const override { return false; }

  double work(const Case& test_case) const override {
    const auto [terms, intermediates] = work_model_.estimate(test_case);
    return kBlackBoxWorkPerTerm * terms + kBlackBoxWorkPerIntermediate * intermediates +
           kBlackBoxWorkPerElement *
               (description_.elements(test_case, is_read) + 2 * description_.elements(test_case, is_written));
  }

  double reference_bytes(const Case& test_case) const override {
    return kBlackBoxBytesPerIntermediate * work_model_.estimate(test_case).intermediates +
           kBlackBoxBytesPerInput * description_.elements(test_case, is_read) +
           kBlackBoxBytesPerOutput * description_.elements(test_case, is_written);
  }

  Reference reference(const Case& test_case, const Tensors& inputs, const Contract& contract) const override {
    return estimated_reference(*this, test_case, inputs, contract);
  }

  void measure_work(const Case& usual, const Limits& limits,
                    const std::function<void(const Case&)>& validate_size) const {
    work_model_.measure(usual, limits,
                        [&](const Case& test_case) { return time_reference(test_case, validate_size); });
  }

 private:
  // Returns nothing if the reference fails. The search will report that, with a real case.
  std::optional<double> time_reference(Case test_case,
                                       const std::function<void(const Case&)>& validate_size) const {
    try {
      if (description_.elements(test_case, is_read) + description_.elements(test_case, is_written) >
          kMostElementsTimed)
        return std::nullopt;
      repair(test_case);
      validate_size(test_case);
      Arguments arguments;
      for (const auto& attribute : test_case.attributes) arguments.attributes.push_back(attribute.value);
      for (int operand = 0; const OperandSpec& spec : schema().operands) {
        auto& values = arguments.tensors.emplace_back(element_count(geometry(test_case, operand++).shape));
        const Index labels = spec.content == Content::labels ? test_case.dim(spec.label_dim) : 0;
        // Indices are large, since the op may use them as lengths, and short ones would hide its work.
        for (Index i = 0; double& value : values)
          value = labels > 0 ? static_cast<double>(labels - 1 - i++ % ceil_div(labels, 2))
                             : static_cast<double>(1 + i++ % 7) / 8;
      }
      Watchdog::on_this_thread().consider(test_case);
      const double began = processor_seconds();
      if (!evaluate(test_case, arguments, Evaluation::altered)) return std::nullopt;
      return processor_seconds() - began;
    } catch (const std::runtime_error&) {
      return std::nullopt;
    }
  }

  void validate_rules(const Case& test_case) const override {
    description_.require_lengths(test_case);
    for (int operand = 0; operand < operand_count(); ++operand) {
      const OperandSpec& spec = schema().operands[operand];
      if (spec.content == Content::labels)
        require_indices(test_case.operands[operand], test_case.dim(spec.label_dim));
    }
  }

  void repair_rules(Case& test_case) const override {
    for (int operand = 0; operand < operand_count(); ++operand) {
      if (schema().operands[operand].usually_positive)
        test_case.operands[operand].recipe.sign = Sign::positive;
    }
  }

  Index derived_extent(const Case& test_case, std::string_view dim) const override {
    return description_.length_of(test_case, dim);
  }

  // The search draws only valid values, but those from a file or typed by a user may be anything.
  void require_domains(const Case& test_case, const Arguments& arguments) const {
    for (int operand = 0; operand < operand_count(); ++operand) {
      const OperandSpec& spec = schema().operands[operand];
      const std::vector<double>& values = arguments.tensors[operand];
      if (spec.usually_positive && std::ranges::any_of(values, [](double value) { return value < 0; }))
        throw UnsupportedCase("the op takes no negative numbers in " + spec.name);
      if (spec.content != Content::labels) continue;
      const Index count = test_case.dim(spec.label_dim);
      if (!std::ranges::all_of(values, [&](double value) { return is_index_below(value, count); }))
        throw UnsupportedCase(fmt::format("{} has an index that is outside {}", spec.name, spec.label_dim));
    }
  }

  OpDescription description_;
  mutable WorkModel work_model_{description_};
};

struct OwnOps {
  std::mutex mutex;
  std::list<ModuleOp> of_modules;
  std::map<const void*, std::unique_ptr<Op>> adopted;  // by the target's `self`
};

OwnOps& own_ops() {
  static OwnOps ops;
  return ops;
}

}  // namespace

void time_user_op(const Op& op, const Case& usual, const Limits& limits,
                  const std::function<void(const Case&)>& validate) {
  if (const auto* own = dynamic_cast<const ModuleOp*>(&op)) own->measure_work(usual, limits, validate);
}

void adopt_op(const Target& target, std::unique_ptr<Op> op) {
  const std::scoped_lock lock(own_ops().mutex);
  own_ops().adopted[target.abi.self] = std::move(op);
}

const Op& op_of(const Target& target) {
  const std::scoped_lock lock(own_ops().mutex);
  if (const auto adopted = own_ops().adopted.find(target.abi.self); adopted != own_ops().adopted.end())
    return *adopted->second;
  const auto own = items_of(target.module.ops);
  std::vector<std::string> names;
  for (const ulpfuzz_op* op : own) {
    const char* name = sized_copy(op).name;
    names.emplace_back(name != nullptr ? name : "");
  }
  if (std::ranges::count(names, target.op) > 1) throw InputError("op " + target.op + " is defined twice");
  for (const auto& ours : all_ops()) names.push_back(ours->schema().name);
  const std::size_t found = find_name("op", target.op, names);
  if (found >= own.size()) return *all_ops()[found - own.size()];

  return own_ops().of_modules.emplace_back(read_description(*own[found]));
}

}  // namespace ulpfuzz
