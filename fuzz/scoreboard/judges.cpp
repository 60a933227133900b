#include "fuzz/scoreboard/judges.hpp"

#include "core/parallel.hpp"
#include "findings/known/known_file.hpp"
#include "kernels/runtime/catalog.hpp"
#include "reference/op/tie_breaking.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kScoredTileElements = Index{1} << 15;
constexpr Index kMostUlp = 4;  // that of GoogleTest's ASSERT_FLOAT_EQ

struct Tolerance {
  double relative;
  double absolute;

  bool admits(double got, double expected) const {
    return std::fabs(got - expected) <= absolute + relative * std::fabs(expected);
  }
};

constexpr Tolerance kAllcloseTolerance{1e-2, 1e-2};

// torch.testing.assert_close has no default for 8-bit formats, so they get one step of their own.
Tolerance pytorch_tolerance(DType dtype) {
  switch (dtype) {
    case DType::f64: return {1e-7, 1e-7};
    case DType::f32: return {1.3e-6, 1e-5};
    case DType::f16: return {1e-3, 1e-5};
    case DType::bf16: return {1.6e-2, 1e-5};
    default: return {2 * unit_roundoff(dtype), min_subnormal(dtype)};
  }
}

// The limits of ggml's test-backend-ops, by the start of an op's name. ggml's results are f32, so narrower
// dtypes get its loosest limit.
double nmse_limit(std::string_view op, DType dtype) {
  constexpr double kLoosest = 5e-4;
  constexpr std::pair<std::string_view, double> kLimits[] = {{"matmul", kLoosest},
                                                             {"conv2d", kLoosest},
                                                             {"scaled_dot_product_attention", kLoosest},
                                                             {"softmax", 1e-6}};
  if (size_of(dtype) < size_of(DType::f32)) return kLoosest;
  for (const auto& [start, limit] : kLimits) {
    if (op.starts_with(start)) return limit;
  }
  return 1e-7;
}

// Whether two finite values of the format are at most kMostUlp representable values apart.
bool within_ulp_limit(DType dtype, double got, double expected) {
  const std::uint64_t sign = format_of(dtype).sign_bit();
  const std::uint64_t one = encode(dtype, got);
  const std::uint64_t other = encode(dtype, expected);
  const std::uint64_t low = std::min(one & ~sign, other & ~sign);
  const std::uint64_t high = std::max(one & ~sign, other & ~sign);
  return (((one ^ other) & sign) != 0 ? high + low : high - low) <= kMostUlp;
}

// What the rivals make of some elements of one output.
struct Comparison {
  std::bitset<kJudges> alarms;
  long double squared_error = 0;
  long double squared_size = 0;

  void add(DType dtype, double got, double expected) {
    if (!std::isfinite(got) || !std::isfinite(expected)) {
      if (got != expected && !(std::isnan(got) && std::isnan(expected))) alarms.set();
      return;
    }
    const long double error = static_cast<long double>(got) - expected;
    squared_error += error * error;
    squared_size += static_cast<long double>(expected) * expected;
    if (got == expected) return;
    if (!pytorch_tolerance(dtype).admits(got, expected)) alarms.set(kAssertClose);
    if (!kAllcloseTolerance.admits(got, expected)) alarms.set(kAllclose);
    if (!alarms[kUlpLimit] && !within_ulp_limit(dtype, got, expected)) alarms.set(kUlpLimit);
  }
};

template <class Real>
std::bitset<kJudges> rivals_on_output(const FastReference<Real>& fast, const Case& test_case,
                                      const CaseRun& run, int operand) {
  const TensorView& output = run.outputs[operand];
  const double largest = run.contract.saturates ? max_finite(output.dtype) : HUGE_VAL;
  std::vector<Comparison> tiles(static_cast<std::size_t>(ceil_div(output.size(), kScoredTileElements)));
  parallel_for(output.size(), kScoredTileElements, [&](Index first, Index count) {
    std::vector<double> got(static_cast<std::size_t>(count));
    std::vector<Expected<Real>> expected(got.size());
    output.read(first, got);
    fast.expect(operand, first, expected);
    for (Index i = 0; i < count; ++i) {
      if ((expected[i].flags & kUnspecified) != 0) continue;
      const double truth = std::clamp(static_cast<double>(expected[i].value), -largest, largest);
      tiles[first / kScoredTileElements].add(output.dtype, got[i], round_to(output.dtype, truth));
    }
  });
  Comparison whole;
  for (const Comparison& tile : tiles) {
    whole.alarms |= tile.alarms;
    whole.squared_error += tile.squared_error;
    whole.squared_size += tile.squared_size;
  }
  if (whole.squared_error > nmse_limit(test_case.op, output.dtype) * whole.squared_size)
    whole.alarms.set(kNmse);
  return whole.alarms;
}

std::bitset<kJudges> rivals_on(const Op& op, const Case& test_case, const CaseRun& run) {
  std::bitset<kJudges> alarms;
  following(op.reference(test_case, run.inputs, run.contract), run.outputs).visit([&](const auto& fast) {
    for (int operand = 0; operand < op.operand_count(); ++operand) {
      if (is_written(op.access(test_case, operand)))
        alarms |= rivals_on_output(fast, test_case, run, operand);
    }
  });
  // ggml puts a sentinel tensor between any two others.
  if (std::ranges::count(run.outcome.violations, "guard", &Violation::symptom) > 0) alarms.set(kNmse);
  return alarms;
}

// True if the rival judges' alarms on this run should not count as false. A user who asks for low precision
// would loosen their tolerance too, and a value that ulpfuzz calls a hazard is fair to object to.
bool excuses_rivals(const CaseRun& run) {
  const Contract& contract = run.contract;
  const bool opts_for_less = contract.input_format || contract.approximate ||
                             size_of(contract.compute) < size_of(DType::f32) ||
                             size_of(contract.accumulator) < size_of(DType::f32);
  return opts_for_less || std::ranges::any_of(run.outcome.violations, [](const Violation& violation) {
           return violation.severity == Severity::hazard &&
                  (violation.kind == Kind::wrong || violation.kind == Kind::nonfinite);
         });
}

bool is_known_fault(const Finding& hit) {
  static const KnownFindings known = parse_known_findings(
#include "corpus/known-library-faults.jsonc.text"
  );
  return find_known(known, facts_of_finding(hit)) != nullptr;
}

Marks mark_one_run(const Op& op, const Case& test_case, const CaseRun& run, bool spares_rivals) {
  if (run.outcome.status != Status::judged) return {};
  const std::vector<Violation>& violations = run.outcome.violations;
  const bool objects = std::ranges::any_of(violations, is_objection);
  const auto is_news = [&](const Violation& each) {
    return is_objection(each) && !is_known_fault({test_case, each, run.outcome.launches});
  };
  if (objects && std::ranges::none_of(violations, is_news)) return {.judged = true, .known_fault = true};
  Marks marks{.judged = true};
  if (run.outputs.empty()) {
    marks.alarms.set();  // the call failed, which anyone would notice
  } else if (!spares_rivals) {
    marks.alarms = rivals_on(op, test_case, run);
  }
  marks.alarms[kUlpfuzz] = objects;
  return marks;
}

// The same case for the first sound target that takes it, ulpfuzz's own before a vendor's.
std::optional<Case> control_of(const Case& test_case, DeviceKind device) {
  using Families = std::vector<std::string>;
  for (const std::string& family :
       device == DeviceKind::cpu ? Families{"cpu", "libm"} : Families{"cuda", "cudnn"}) {
    for (const Target& target : targets_in(family)) {
      if (target.op != test_case.op) continue;
      const Harness& harness = harness_for(target.name);
      Case control = test_case;
      control.target = target.name;
      control.options = harness.default_case().options;
      if (!harness.refusal(control)) return control;
    }
  }
  return std::nullopt;
}

}  // namespace

Marks mark_run(const Case& test_case, const CaseRun& run, Checker& checker) {
  const Harness& harness = harness_for(test_case.target);
  const Target& target = harness.target();
  Marks marks = mark_one_run(harness.op(), test_case, run, !target.planted() && excuses_rivals(run));
  if (!target.planted() || marks.alarms.none()) return marks;
  if (const std::optional<Case> control = control_of(test_case, target.device)) {
    const Harness& other = harness_for(control->target);
    const CaseRun sound = checker.check_and_show(other, *control);
    marks.idle = marks.alarms & mark_one_run(other.op(), *control, sound, false).alarms;
  }
  return marks;
}

Case with_plain_values(const Op& op, Case test_case) {
  const Case plain = op.default_case();
  for (int index = 0; index < op.operand_count(); ++index) {
    const Content content = op.schema().operands[index].content;
    if (content == Content::labels || content == Content::mask) continue;
    Operand& operand = test_case.operands[index];
    operand.recipe = plain.operands[index].recipe;
    operand.literal.clear();
    operand.file.reset();
    operand.overrides.clear();
  }
  return test_case;
}

}  // namespace ulpfuzz
