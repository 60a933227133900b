#include "reference/judge/sensitivity.hpp"

#include <deque>

#include "core/random.hpp"

namespace ulpfuzz {
namespace {

constexpr int kDisturbedRuns = 4;

// Each input keeps its geometry, so a broadcast one stays small.
class DisturbedInputs {
 public:
  DisturbedInputs(const Op& op, const Case& test_case, const Tensors& inputs, int run) : tensors_(inputs) {
    for (int operand = 0; operand < op.operand_count(); ++operand) {
      TensorView& tensor = tensors_[operand];
      if (tensor.size() == 0 || !is_read(op.access(test_case, operand)) || is_integer(tensor.dtype) ||
          size_of(tensor.dtype) < 2)
        continue;
      const TensorView given = tensor;
      tensor.geometry.strides = packed_strides(given.geometry);
      tensor.data = storage_.emplace_back(tensor.geometry.span() * size_of(tensor.dtype)).data();
      disturb(without_repeats(given), without_repeats(tensor), mix(run * op.operand_count() + operand),
              run % 2 == 0);
    }
  }

  const Tensors& tensors() const { return tensors_; }

 private:
  static Axes packed_strides(const Geometry& geometry) {
    Axes strides = geometry.strides;
    Index step = 1;
    for (int axis = strides.rank() - 1; axis >= 0; --axis) {
      if (strides[axis] != 0) strides[axis] = std::exchange(step, step * geometry.shape[axis]);
    }
    return strides;
  }

  static TensorView without_repeats(TensorView tensor) {
    for (int axis = 0; axis < tensor.shape().rank(); ++axis) {
      if (tensor.geometry.strides[axis] == 0) tensor.geometry.shape[axis] = 1;
    }
    return tensor;
  }

  // Equal numbers are rounded alike, and their errors then add up in a sum. So some runs go by the value.
  static void disturb(const TensorView& from, const TensorView& to, std::uint64_t seed, bool by_value) {
    const Spacing spacing = Spacing::of(from.dtype);
    const double largest = max_finite(from.dtype);
    for (Index position = 0; position < from.size(); ++position) {
      const Axes at = coordinates_at(from.shape(), position);
      const double value = from.at(at);
      const std::uint64_t key = by_value ? from.bits_at(at) : static_cast<std::uint64_t>(position);
      const double step = (mix(seed ^ key) >> 63 == 0 ? 1 : -1) * spacing.at(value);
      to.set(at, value != 0 && std::fabs(value) < largest ? value + step : value);
    }
  }

  Tensors tensors_;
  std::deque<std::vector<std::byte>> storage_;
};

}  // namespace

std::vector<double> true_results(const Op& op, const Case& test_case, const Tensors& inputs, int operand,
                                 Index first, Index count) {
  std::vector<double> values;
  op.reference(test_case, inputs, {}).visit([&]<class Real>(const FastReference<Real>& fast) {
    std::vector<Expected<Real>> expected(static_cast<std::size_t>(count));
    fast.expect(operand, first, expected);
    for (const Expected<Real>& each : expected) values.push_back(static_cast<double>(each.value));
  });
  return values;
}

std::vector<double> sensitivities(const Op& op, const Case& test_case, const Tensors& inputs, int operand,
                                  Index first, Index count) {
  const std::vector<double> truth = true_results(op, test_case, inputs, operand, first, count);
  std::vector<double> changes(truth.size());
  for (int run = 0; run < kDisturbedRuns; ++run) {
    const DisturbedInputs disturbed(op, test_case, inputs, run);
    const std::vector<double> moved = true_results(op, test_case, disturbed.tensors(), operand, first, count);
    for (std::size_t i = 0; i < truth.size(); ++i) {
      const double change = (moved[i] - truth[i]) / std::sqrt(kDisturbedRuns);
      changes[i] = std::hypot(changes[i], std::isnan(change) ? HUGE_VAL : change);
    }
  }
  return changes;
}

}  // namespace ulpfuzz
