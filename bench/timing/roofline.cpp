#include "bench/timing/roofline.hpp"

#include "core/quantity.hpp"
#include "kernels/runtime/status.hpp"
#include "worker/interrupts.hpp"

namespace ulpfuzz::bench {
namespace {

constexpr int kCeilingBursts = 5;
constexpr Index kCallsPerCeilingBurst = 3;

// No kernel of ours reaches the speed of tensor cores, so the peak is measured with a large matmul from the
// device's BLAS library.
Case ceiling_case(DeviceKind device, const std::string& arithmetic) {
  const bool on_cpu = device == DeviceKind::cpu;
  const Harness& harness = harness_for(on_cpu ? "openblas.matmul" : "cublaslt.matmul");
  Case test_case = harness.default_case();
  test_case.dim("m") = test_case.dim("n") = test_case.dim("k") = on_cpu ? 768 : 4096;
  test_case.operand("b").layout.order = Order::col;  // the one layout that every format admits
  const auto math = std::ranges::find(test_case.options, "math", &Setting<std::string>::name);
  const bool is_math_mode = arithmetic == name_of(DType::tf32) && math != test_case.options.end();
  if (is_math_mode) math->value = arithmetic;
  set_dtypes(test_case, harness.usual_signature(is_math_mode ? DType::f32 : parse_dtype(arithmetic)));
  return test_case;
}

}  // namespace

void Roofline::prepare(DeviceKind device, const std::string& arithmetic, const Work& work) {
  if (tried_.emplace(device, kCopyCeiling).second) measure_copy(device);
  if (work.sums_products && tried_.emplace(device, arithmetic).second) measure_arithmetic(device, arithmetic);
}

void Roofline::measure_copy(DeviceKind device) {
  const std::string name(name_of(device));
  try {
    const DeviceSurvey survey = timer_.survey(device);
    results_.ceilings.push_back({name, kCopyCeiling, survey.copy_bytes_per_second});
    auto& facts = results_.environment.facts;
    facts.push_back({name + "_l2_cache", describe_bytes(static_cast<double>(survey.cache_bytes))});
    if (!survey.throttle_problem.empty()) facts.push_back({"throttling_unseen", survey.throttle_problem});
  } catch (const MemoryExhausted&) {  // NOLINT(bugprone-empty-catch): then the rows have no share
  } catch (const TargetDown&) {       // NOLINT(bugprone-empty-catch): likewise
  }
}

// If the library is missing or lacks this format, the rows get no share of a ceiling.
void Roofline::measure_arithmetic(DeviceKind device, const std::string& arithmetic) {
  try {
    const Case test_case = ceiling_case(device, arithmetic);
    const Index number = -std::ssize(tried_);  // no row has it
    double fastest = std::numeric_limits<double>::infinity();
    for (int done = 0; done < kCeilingBursts; ++done)
      fastest = std::min(fastest, timer_.time(number, test_case, kCallsPerCeilingBurst, true).seconds);
    const double operations = work_of(harness_for(test_case.target), test_case).operations;
    results_.ceilings.push_back({std::string(name_of(device)), arithmetic, operations / fastest});
  } catch (const Interrupted&) {
    throw;
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
  }
}

std::optional<double> Roofline::find(DeviceKind device, std::string_view name) const {
  for (const Ceiling& ceiling : results_.ceilings) {
    if (ceiling.device == name_of(device) && ceiling.name == name) return ceiling.per_second;
  }
  return std::nullopt;
}

Throughput Roofline::throughput(DeviceKind device, const std::string& arithmetic, const Work& work,
                                double seconds) const {
  Throughput result{work.operations / seconds, work.bytes / seconds};
  const std::optional<double> copy = find(device, kCopyCeiling);
  const std::optional<double> peak = work.sums_products ? find(device, arithmetic) : std::nullopt;
  if (!copy || (work.sums_products && !peak)) return result;
  const bool computes_more = peak && result.flops / *peak > result.bytes / *copy;
  result.ceiling_share = computes_more ? result.flops / *peak : result.bytes / *copy;
  result.ceiling = computes_more ? arithmetic : kCopyCeiling;
  return result;
}

}  // namespace ulpfuzz::bench
