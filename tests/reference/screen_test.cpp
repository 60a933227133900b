// The screen against Boost.Multiprecision, on whatever the generator can draw.
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/values.hpp"
#include "kernels/runtime/catalog.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz {
namespace {

constexpr int kCasesPerOp = 150;
constexpr int kElementsPerOutput = 6;

const Subject& cpu_subject_of(const std::string& op) {
  for (const Target* target : match_targets("*")) {
    if (target->op == op && target->device == DeviceKind::cpu) return subject_named(target->name);
  }
  throw std::logic_error("every op needs a CPU target");
}

std::vector<std::string> op_names() {
  std::vector<std::string> names;
  for (const auto& op : all_ops()) names.push_back(op->schema().name);
  return names;
}

struct Compared {
  int finite = 0;
  int tight = 0;  // the doubt is a small part of what a target may err by
};

template <class Real>
void compare(const Screen<Real>& screen, const test::HostRun& run, int operand, Random& random,
             Compared& compared) {
  const Index size = run.outputs[operand].size();
  if (size == 0) return;
  // From an arbitrary start, so that ranges which begin and end inside a row are covered.
  const Index first = random.between(0, size - 1) / 2;
  std::vector<Expected<Real>> elements(random.between(1, size - first));
  screen.expect(operand, first, elements);
  for (int done = 0; done < kElementsPerOutput; ++done) {
    const Index at = random.between(0, std::ssize(elements) - 1);
    const Expected<Real>& expected = elements[at];
    if (!std::isfinite(expected.value) || (expected.circumstances & kUnspecified) != 0) continue;
    const long double error = std::fabs((screen.exact(operand, first + at) - expected.value).rounded());
    ASSERT_LE(error, expected.doubt) << "element " << first + at << " of operand " << operand;
    ASSERT_LE(expected.spike, expected.budget);
    ++compared.finite;
    const Real allowed = expected.budget + ulp_at(format_of(run.outputs[operand].dtype), expected.value);
    if (expected.doubt < allowed / 50) ++compared.tight;
  }
}

class ScreenProperty : public testing::TestWithParam<std::string> {};

TEST_P(ScreenProperty, IsWithinItsOwnBoundOfTheTrueValue) {
  const Subject& subject = cpu_subject_of(GetParam());
  Random random(hash_text(GetParam()));
  Compared compared;
  for (int number = 0; number < kCasesPerOp && !HasFatalFailure(); ++number) {
    Case item = draw_case(subject, number % 4 == 0 ? SizeClass::small : SizeClass::tiny, random);
    const std::string dtype = random.pick({"f64", "f64", "f32", "f32", "f16", "bf16", "e4m3", "e5m2"});
    set_dtypes(item, subject.parse_signature(dtype));
    draw_values(subject.op(), random, item);
    SCOPED_TRACE(compact_text(to_json(item)));

    const test::HostRun run(item);
    Contract contract;
    if (dtype == "f64") contract.compute = contract.accumulator = DType::f64;
    const Reference reference = run.op.reference(item, run.inputs, contract);
    for (int operand = 0; operand < run.op.operand_count(); ++operand) {
      if (!is_written(run.op.access(item, operand))) continue;
      reference.visit([&](const auto& screen) { compare(screen, run, operand, random, compared); });
    }
  }
  EXPECT_GT(compared.finite, kCasesPerOp * kElementsPerOutput / 2);
  EXPECT_GT(compared.tight, compared.finite * 9 / 10);
}

INSTANTIATE_TEST_SUITE_P(Ops, ScreenProperty, testing::ValuesIn(op_names()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace ulpfuzz
