#include "fuzz/pipeline/training.hpp"

#include "core/arrays/user_array.hpp"
#include "core/parallel.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kElementsPerPiece = Index{1} << 14;

// Calls body(position, one, other) for the elements of two tensors on one axis.
template <class Body>
void for_each_pair(const TensorView& left, const TensorView& right, Index first, Index count, Body body) {
  std::vector<double> ones(static_cast<std::size_t>(count));
  std::vector<double> others(ones.size());
  left.read(first, ones);
  right.read(first, others);
  for (Index i = 0; i < count; ++i) body(first + i, ones[i], others[i]);
}

// Infinite if only one of a pair is NaN.
double largest_distance(const TensorView& left, const TensorView& right) {
  double largest = 0;
  for_each_pair(left, right, 0, left.size(), [&](Index /*position*/, double one, double other) {
    if (one == other || (std::isnan(one) && std::isnan(other))) return;
    largest = std::isnan(one - other) ? HUGE_VAL : std::max(largest, std::fabs(one - other));
  });
  return largest;
}

}  // namespace

Training::Training(const Pipeline& pipeline, const Case& test_case) : pipeline_(pipeline), case_(test_case) {
  for (int operand = 0; operand < pipeline.operand_count(); ++operand)
    make_operand(operand, test_case.operands[operand].name);
}

TensorView Training::view(const std::string& name, DType dtype, const Geometry& geometry) {
  const Index count = element_count(geometry.shape);
  const auto [place, is_new] = tensors_.try_emplace(name, Stored{dtype, count});
  Stored& stored = place->second;
  // One more byte, as a view with no data would be that of an absent operand.
  if (is_new) stored.bytes.resize(static_cast<std::size_t>(count * size_of(dtype) + 1));
  if (stored.dtype != dtype || stored.count != count)
    throw std::logic_error("the stages of " + case_.op + " disagree on the size or dtype of " + name);
  return {dtype, geometry, stored.bytes.data()};
}

void Training::make_operand(int operand, const std::string& name) {
  const Operand& given = case_.operands[operand];
  const TensorView made = view(name, given.dtype, pipeline_.geometry(case_, operand));
  fill_operand(given, case_.seed, made);
}

TensorView Training::tensor(const std::string& name) {
  Stored& stored = tensors_.at(name);
  return {stored.dtype, {{stored.count}, {1}}, stored.bytes.data()};
}

Tensors Training::operands(const Stage& stage) {
  const Op& op = stage.harness->op();
  Tensors views(stage.wires.size());
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    const Wire& wire = stage.wires[operand];
    if (wire.tensor.empty() || op.access(stage.test_case, operand) == Access::absent) continue;
    const Layout layout{.order = wire.transposed ? Order::col : Order::row};
    views[operand] = view(wire.tensor, stage.test_case.operands[operand].dtype,
                          lay_out(op.geometry(stage.test_case, operand).shape, layout));
  }
  return views;
}

void Training::keep(const Stage& stage, const Tensors& outputs) {
  const Tensors kept = operands(stage);
  for (int operand = 0; operand < std::ssize(kept); ++operand) {
    if (kept[operand].present() && is_written(stage.harness->op().access(stage.test_case, operand)))
      copy_elements(outputs[operand], kept[operand]);
  }
}

void Training::take_loss_gradient() {
  const std::optional<SquaredError>& loss = pipeline_.network().loss;
  if (!loss) return;
  const TensorView output = tensor(loss->output);
  const TensorView wanted = view(loss->wanted, output.dtype, output.geometry);
  const TensorView gradient = view(loss->gradient, output.dtype, output.geometry);
  const auto count = static_cast<double>(output.size());
  parallel_for(output.size(), kElementsPerPiece, [&](Index first, Index length) {
    for_each_pair(output, wanted, first, length, [&](Index position, double got, double goal) {
      store_bits(gradient.dtype, gradient.data, position, encode(gradient.dtype, (got - goal) / count * 2));
    });
  });
}

Drift Training::drift_from(Training& other, Index steps) {
  Drift drift{steps, Pipeline::optimizer(case_)};
  for (const NetworkTensor& parameter : pipeline_.network().parameters) {
    const std::string start = parameter.name + ".start";
    make_operand(case_.operand_number(parameter.name), start);
    drift.movement = std::max(drift.movement, largest_distance(tensor(parameter.name), tensor(start)));
    const double difference = largest_distance(tensor(parameter.name), other.tensor(parameter.name));
    if (difference <= drift.difference) continue;
    drift.difference = difference;
    drift.parameter = parameter.name;
  }
  return drift;
}

}  // namespace ulpfuzz
