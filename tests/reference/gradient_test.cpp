// Every backward reference against finite differences of its forward one, both in multiprecision.
#include <gtest/gtest.h>

#include "core/error.hpp"
#include "core/random.hpp"
#include "core/recipe_catalog.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz {
namespace {

constexpr std::string_view kBackward = "_backward";
constexpr std::string_view kGradient = "grad_";
constexpr int kCasesPerGradient = 8;
constexpr int kElementsPerGradient = 3;
constexpr double kStep = 0x1p-40;

std::vector<std::string> backward_ops() {
  std::vector<std::string> names;
  for (const auto& op : all_ops()) {
    if (op->schema().name.find(kBackward) != std::string::npos) names.push_back(op->schema().name);
  }
  return names;
}

Case f64_case(const std::string& op) {
  const Harness& harness = test::cpu_harness_of(op);
  Case test_case = harness.default_case();
  set_dtypes(test_case, harness.parse_signature("f64"));
  return test_case;
}

// Normal values on a few elements, with any attributes.
Case draw_small(const Op& op, Random& random) {
  for (Case test_case = f64_case(op.schema().name);;) {
    test_case.seed = random.bits() >> 32;
    for (auto& dim : test_case.dims) dim.value = random.between(1, test_case.dims.size() > 2 ? 4 : 6);
    for (const AttributeSpec& spec : op.schema().attributes)
      test_case.attribute(spec.name) = random.chance(0.5) ? spec.default_value : random.pick(spec.samples);
    for (int i = 0; i < op.operand_count(); ++i)
      test_case.operands[i].omitted = op.schema().operands[i].optional && random.chance(0.3);
    op.repair(test_case);
    try {
      op.validate(test_case);
      return test_case;
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): draw again
    }
  }
}

// Operands of one name get the same values from one seed.
Case forward_of(const Case& backward) {
  Case forward = f64_case(backward.op.substr(0, backward.op.find(kBackward)));
  forward.seed = backward.seed;
  forward.dims = backward.dims;
  for (auto& [name, value] : forward.attributes) {
    const auto given = std::ranges::find(backward.attributes, name, &Setting<double>::name);
    value = given != backward.attributes.end() ? given->value : name == "training" ? 1 : value;
  }
  for (Operand& operand : forward.operands) {
    const auto given = std::ranges::find(backward.operands, operand.name, &Operand::name);
    if (given != backward.operands.end()) operand = *given;
    // A weight's gradient is defined without a weight, too: at ones.
    if (operand.omitted && operand.name == "weight")
      operand = {.name = "weight", .dtype = DType::f64, .recipe = recipe_named("ones")};
  }
  return forward;
}

Reference reference_of(const test::HostRun& run) {
  return run.op.reference(run.test_case, run.inputs, {.compute = DType::f64, .accumulator = DType::f64});
}

// The sum of grad_out * out.
Precise loss(const test::HostRun& forward, const TensorView& grad_out) {
  const Reference reference = reference_of(forward);
  Precise total;
  for (Index i = 0; i < grad_out.size(); ++i)
    total =
        total + reference.wide->exact(forward.test_case.operand_number("out"), i) * grad_out.at_position(i);
  return total;
}

Precise slope(const test::HostRun& forward, const TensorView& input, Index position,
              const TensorView& grad_out) {
  const Axes at = coordinates_at(input.shape(), position);
  const double middle = input.at(at);
  const auto loss_at = [&](double value) {
    input.set(at, value);
    const Precise result = loss(forward, grad_out);
    input.set(at, middle);
    return result;
  };
  return (loss_at(middle + kStep) - loss_at(middle - kStep)) / (Precise(middle + kStep) - (middle - kStep));
}

class Gradient : public testing::TestWithParam<std::string> {};

TEST_P(Gradient, MatchesFiniteDifferences) {
  const Op& op = find_op(GetParam());
  Random random(hash_text(GetParam()));
  int nonzero = 0;
  for (int number = 0;
       number < kCasesPerGradient || (nonzero < kCasesPerGradient && number < 10 * kCasesPerGradient);
       ++number) {
    const test::HostRun backward(draw_small(op, random));
    const test::HostRun forward(forward_of(backward.test_case));
    const Reference gradients = reference_of(backward);
    for (int operand = 0; operand < op.operand_count(); ++operand) {
      if (op.access(backward.test_case, operand) != Access::output) continue;
      const TensorView& input =
          forward.input(backward.test_case.operands[operand].name.substr(kGradient.size()));
      for (int done = 0; done < kElementsPerGradient; ++done) {
        const Index position = random.between(0, input.size() - 1);
        const Precise claimed = gradients.wide->exact(operand, position);
        const Precise measured = slope(forward, input, position, backward.input("grad_out"));
        // A mean over no rows, as all are ignored, is NaN.
        if (std::isnan(measured.rounded()) && claimed.rounded() == 0) continue;
        ASSERT_LE(std::fabs((claimed - measured).rounded()), 1e-11 * (1 + std::fabs(measured.rounded())))
            << backward.test_case.operands[operand].name << " " << position << " in case " << number << ": "
            << claimed.text(20) << " against " << measured.text(20);
        nonzero += std::fabs(measured.rounded()) > 1e-6 ? 1 : 0;
      }
    }
  }
  EXPECT_GE(nonzero, kCasesPerGradient);
}

INSTANTIATE_TEST_SUITE_P(Ops, Gradient, testing::ValuesIn(backward_ops()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace ulpfuzz
