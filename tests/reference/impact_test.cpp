// An error in the last bits is only a hazard, so what explains one must not explain a plainly wrong result.
#include "reference/judge/impact.hpp"

#include <gmock/gmock.h>

#include "reference/judge/nearest_contract.hpp"
#include "reference/judge/sensitivity.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz {
namespace {

constexpr double kShareOfTheUsualSize = 0.25;

// The errors have both signs, so that they are no factor on the whole output.
void write_with_errors(const TensorView& output, const std::vector<double>& truth, double share) {
  double squares = 0;
  for (const double value : truth) squares += value * value;
  const double error = share * std::sqrt(squares / static_cast<double>(truth.size()));
  for (Index i = 0; i < output.size(); ++i)
    output.set(coordinates_at(output.shape(), i), truth[i] + (i % 2 == 0 ? error : -error));
}

bool has_gross_error(const test::HostRun& run) {
  std::vector<Violation> violations = run.judged().violations;
  name_nearest_contract(run.op, run.test_case, {}, run.inputs, run.outputs, violations);
  measure_impact(Tiling(run.op, run.test_case), {}, reader_of(run.inputs), reader_of(run.outputs), violations,
                 nullptr);
  return std::ranges::any_of(violations, [](const Violation& each) {
    return each.severity == Severity::defect && each.impact == Impact::gross;
  });
}

// With sums of about `terms` terms, and few of them.
Case with_sums_of(const Harness& harness, Index terms) {
  Case test_case = harness.default_case();
  const std::vector<DimSpec>& dims = harness.op().schema().dims;
  const auto summed = std::ranges::find(dims, DimRole::reduction, &DimSpec::role);
  for (auto& dim : test_case.dims) dim.value = std::min<Index>(dim.value, 4);
  if (summed != dims.end()) test_case.dim(summed->name) = terms;
  for (auto& attribute : test_case.attributes) {
    if (attribute.name == "training") attribute.value = 1;
  }
  harness.op().complete(test_case);
  return test_case;
}

TEST(Impact, AnErrorOfAQuarterOfTheResultIsGrossInEveryOp) {
  for (const auto& op : all_ops()) {
    const std::string& name = op->schema().name;
    if (name.find("quantize") != std::string::npos || name == "scaled_matmul") continue;
    const Harness& harness = test::cpu_harness_of(name);
    for (const Index terms : {16, 1024}) {
      for (const DType dtype : {DType::f16, DType::bf16}) {
        Case test_case = with_sums_of(harness, terms);
        for (int operand = 0; operand < op->operand_count(); ++operand)
          test_case.operands[operand].dtype = op->usual_dtype(dtype, operand);
        const test::HostRun run(test_case);
        std::map<int, std::vector<double>> truths;
        for (int operand = 0; operand < op->operand_count(); ++operand) {
          if (is_written(op->access(test_case, operand)))
            truths[operand] =
                true_results(*op, test_case, run.inputs, operand, 0, run.outputs[operand].size());
        }
        for (const auto& [operand, truth] : truths) write_with_errors(run.outputs[operand], truth, 0);
        EXPECT_FALSE(has_gross_error(run)) << name;
        for (const auto& [operand, truth] : truths) {
          write_with_errors(run.outputs[operand], truth, kShareOfTheUsualSize);
          EXPECT_TRUE(has_gross_error(run))
              << name << " " << test_case.operands[operand].name << " " << name_of(dtype) << " " << terms;
          write_with_errors(run.outputs[operand], truth, 0);
        }
      }
    }
  }
}

TEST(Impact, TheLossOfACertainClassMayHaveTheErrorOfItsRoundedSum) {
  const test::HostRun run(test::parse_case(R"({"target": "cpu.cross_entropy", "dtype": "f16",
      "dims": {"rows": 1, "cols": 2}, "operands": {"x": {"values": [6.5, 0]}, "target": {"values": [0]}}})"));
  run.output("out").set({0}, std::log(round_to(DType::f16, 1 + std::exp(-6.5))));
  EXPECT_THAT(test::labels(run.judged().violations), testing::Contains("wrong/defect/outside-budget"));
  EXPECT_FALSE(has_gross_error(run));
  run.output("out").set({0}, 0.05);
  EXPECT_TRUE(has_gross_error(run));
}

}  // namespace
}  // namespace ulpfuzz
